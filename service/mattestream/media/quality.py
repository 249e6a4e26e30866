"""The `quality` option on each video encoder's own scale."""


def x264_crf(quality: int) -> str:
    return f"{15 + (100 - quality) * 0.3:g}"


def vpx_crf(quality: int) -> str:
    return str(round(15 + (100 - quality) * 0.48))


def get_prores_qscale(quality: int) -> int:
    return 1 + (100 - quality) * 3 // 10
