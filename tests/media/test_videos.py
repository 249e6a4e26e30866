"""Videos as phones, browsers and editors really save them, checked with the `ffmpeg` command."""

import numpy as np
import pytest

from tests import needs
from tests.clips import H264, decode_video, ffmpeg, find_beeps, get_frame_times, get_track, probe_file, write_clip
from tests.images import (
    BLACK,
    BLUE,
    GREEN,
    NAVY,
    RED,
    WHITE,
    blend,
    create_left_mask,
    create_noise,
    create_quadrants,
    create_solid,
    encode,
    get_quadrant_colors,
    max_difference,
    psnr,
)

FULL_MASK, EMPTY_MASK, HALF_MASK = encode(create_solid(255)), encode(create_solid(0)), encode(create_left_mask())
QUARTERS = [RED, GREEN, BLUE, WHITE]


@pytest.fixture
def clip(tmp_path):
    return lambda name, frames, *settings, **options: write_clip(tmp_path / name, frames, *settings, **options)


def create_gray_frames(levels, size=(64, 48)):
    return [create_solid((level,) * 3, size) for level in levels]


def read_levels(path, x=16):
    return decode_video(path)[:, 24, x, 1]


@pytest.mark.parametrize(
    ("name", "codec", "format"),
    [
        ("in.mp4", "libx264 -pix_fmt yuv420p", "mp4"),
        ("in.mp4", "libx264 -pix_fmt yuv444p", "mp4"),
        ("in.mp4", "libx264 -pix_fmt yuv420p -movflags frag_keyframe+empty_moov", "mp4"),
        ("in.mp4", "libaom-av1 -cpu-used 8 -crf 10 -pix_fmt yuv420p", "mp4"),
        ("in.mov", "libx265 -x265-params log-level=0 -crf 10 -pix_fmt yuv420p10le", "mov"),
        ("in.mov", "prores_ks -pix_fmt yuv422p10le", "mov"),
        ("in.webm", "libvpx -crf 4 -b:v 5M -pix_fmt yuv420p", "webm"),
        ("in.webm", "libvpx-vp9 -crf 10 -pix_fmt yuv420p", "webm"),
        ("in.mkv", "ffv1 -pix_fmt bgr0", "mkv"),
        ("in.avi", "mjpeg -q 2 -pix_fmt yuvj422p", "mp4"),
        ("in.avi", "libx264 -pix_fmt yuv420p", "mp4"),
        ("in.avi", "mpeg4 -q 2", "mp4"),
        ("in.ts", "libx264 -pix_fmt yuv420p", "mp4"),
        ("in.mxf", "mpeg2video -q 2", "mp4"),
        ("in.flv", "flv -q 2", "mp4"),
        ("in.mpg", "mpeg1video -q 2", "mp4"),
        ("in.wmv", "wmv2 -q 2", "mp4"),
        ("in.ogv", "libtheora -q 10 -pix_fmt yuv420p", "mp4"),
        ("in.y4m", "wrapped_avframe -pix_fmt yuv420p", "mp4"),
        ("in.h264", "libx264 -pix_fmt yuv420p", "mp4"),
        ("in.avi", "rawvideo -pix_fmt bgr24", "mp4"),
        ("in.apng", "apng", "mp4"),
        ("in.webp", "libwebp_anim -lossless 1 -pix_fmt bgra", "mp4"),
        ("in.gif", "gif -vf split[a][b];[a]palettegen[p];[b][p]paletteuse", "gif"),
    ],
)
def test_containers_and_codecs(video, clip, name, codec, format):
    frames = np.array([create_quadrants()] * 10)
    frames[:, 24:, :32] = np.arange(0, 200, 20)[:, None, None, None]
    result = video(clip(name, frames, f"-c:v {codec}", rate=25), mask=HALF_MASK, color="navy")
    assert result.suffix == f".{format}"
    assert (
        max_difference(
            [get_quadrant_colors(frame) for frame in decode_video(result)],
            [[RED, NAVY, [20 * n] * 3, NAVY] for n in range(10)],
        )
        <= 8
    )
    assert get_frame_times(result) == pytest.approx(np.arange(10) / 25, abs=0.002)
    assert float(probe_file(result)["format"]["duration"]) == pytest.approx(0.4, abs=0.01)


def test_mp4_is_yuv420p_with_faststart_and_no_location(video, clip):
    source = clip("in.mov", [create_quadrants()] * 3, f"{H264} -metadata location=+51.5-000.1/ -metadata title=secret")
    result = video(source, mask=HALF_MASK, color="navy", format="MP4")
    data, stream = result.read_bytes(), get_track(result)
    assert (stream["codec_name"], stream["pix_fmt"], stream["color_range"]) == ("h264", "yuv420p", "tv")
    assert data.index(b"moov") < data.index(b"mdat")
    assert not {"location", "title"} & probe_file(result)["format"]["tags"].keys()


def test_mov_codec_selection(video, clip):
    assert get_track(video(clip("in.mov", [create_quadrants()]), mask=HALF_MASK, color="navy"))["codec_name"] == "h264"
    assert (
        get_track(video(clip("in.mp4", [create_quadrants()]), mask=HALF_MASK, color="navy", format="mov"))["profile"]
        == "4444"
    )


@pytest.mark.parametrize("format", ["mp4", "webm", "mov"])
@pytest.mark.parametrize(("matrix", "tag"), [("bt709", "bt709"), ("bt601", "smpte170m"), ("bt2020", "bt2020nc")])
def test_colors_in_each_matrix(video, clip, matrix, tag, format):
    source = clip(
        "in.mp4", [create_solid((255, 0, 0))] * 2, f"-vf scale=out_color_matrix={matrix} {H264} -colorspace {tag}"
    )
    result = video(source, mask=HALF_MASK, background=encode(create_solid(GREEN), "jpeg", quality=98), format=format)
    assert max_difference(get_quadrant_colors(decode_video(result)[0])[:2], [(255, 0, 0), GREEN]) <= 3
    assert get_track(result)["color_space"] in ("bt709", "smpte170m")


@pytest.mark.parametrize(("matrix", "tag"), [("bt709", "bt709"), ("bt601", "smpte170m")])
def test_the_matrix_is_kept_and_tagged(footage, clip, matrix, tag):
    source = clip(
        "in.mp4", [create_solid((255, 0, 0))] * 2, f"-vf scale=out_color_matrix={matrix} {H264} -colorspace {tag}"
    )
    result = footage(source, mask=HALF_MASK, background=encode(create_solid(GREEN)))
    assert max_difference(get_quadrant_colors(decode_video(result)[0])[:2], [(255, 0, 0), GREEN]) <= 3
    assert get_track(result)["color_space"] == tag


def test_untagged_hd_is_read_as_bt709(footage, clip):
    source = clip(
        "in.mp4", [create_solid(GREEN, (1280, 720))], f"-vf scale=out_color_matrix=bt709 {H264} -colorspace unknown"
    )
    assert "color_space" not in get_track(source)
    assert max_difference(decode_video(footage(source, mask=FULL_MASK, color="navy"))[0], GREEN) <= 3


@pytest.mark.parametrize("layout", ["yuvj420p", "yuvj444p", "gray"])
def test_full_range_gray_levels(footage, clip, layout):
    source = clip("in.mp4", create_gray_frames([8, 32, 245]), f"-c:v libx264 -qp 1 -pix_fmt {layout} -color_range pc")
    assert max_difference(read_levels(footage(source, mask=FULL_MASK, color="navy")), [8, 32, 245]) <= 2


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_tone_mapping(footage, clip, transfer):
    image = create_quadrants()
    image[:24, :32], image[:24, 32:], image[24:, :32] = (200, 40, 40), (40, 160, 60), 100
    to_hdr = f"zscale=tin=iec61966-2-1:pin=bt709:min=gbr:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    hevc = "-c:v libx265 -x265-params log-level=0:lossless=1"
    result = footage(
        clip("in.mov", [image] * 2, f"-vf format=gbrp,{to_hdr},format=yuv420p10le {hevc} {tags}"),
        mask=FULL_MASK,
        color="navy",
    )
    colors = get_quadrant_colors(decode_video(result)[0])
    assert max_difference(colors[:3], get_quadrant_colors(image)[:3]) <= 6
    assert colors[3].min() > 230
    assert get_track(result)["color_transfer"] == "bt709"


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_aligns_with_mask_and_background(video, clip, tmp_path, degrees):
    ffmpeg(
        "-i",
        clip("flat.mp4", [create_quadrants()] * 2),
        f"-c copy -metadata:s:v rotate={degrees}",
        source := tmp_path / "in.mp4",
    )
    upright = decode_video(source)[0]
    assert max_difference(get_quadrant_colors(upright), QUARTERS) > 100
    size = upright.shape[1::-1]
    result = decode_video(
        video(source, mask=encode(create_left_mask(size)), background=encode(create_quadrants(size)))
    )[0]
    assert result.shape == upright.shape
    assert (
        max_difference(
            get_quadrant_colors(result),
            get_quadrant_colors(blend(create_quadrants(size), upright, create_left_mask(size))),
        )
        <= 5
    )


@pytest.mark.parametrize(
    ("format", "size"), [("mp4", (50, 66)), ("webm", (50, 66)), ("mov", (49, 65)), ("gif", (49, 65))]
)
def test_odd_sides_are_padded_for_420_formats(video, clip, format, size):
    result = decode_video(
        video(
            clip("in.mkv", [create_solid(RED, (65, 49))] * 2, "-c:v ffv1 -pix_fmt yuv444p"),
            mask=FULL_MASK,
            color="navy",
            format=format,
        )
    )
    assert result.shape[1:3] == size
    assert max_difference(result, RED) <= 4


@pytest.mark.parametrize("format", ["mp4", "webm", "mov", "mkv"])
def test_pixel_aspect_is_kept_and_the_background_is_not_stretched(video, clip, format):
    source = clip("in.mp4", [create_solid(RED, (64, 64))] * 2, f"-vf setsar=2 {H264}")
    result = video(
        source, mask=EMPTY_MASK, background=encode(create_solid(GREEN, (100, 100))), fit="contain", format=format
    )
    assert get_track(result)["display_aspect_ratio"] == "2:1"
    assert max_difference(decode_video(result)[0, 32, [8, 24, 40, 56]], [BLACK, GREEN, GREEN, BLACK]) <= 5


def test_pixel_aspect_that_only_the_codec_states_is_kept(video, clip, tmp_path):
    clip("in.mp4", [create_solid(RED, (64, 64))] * 2, f"{H264} -bsf:v h264_metadata=sample_aspect_ratio=2/1")
    source = tmp_path / "in.mp4"
    source.write_bytes(source.read_bytes().replace(b"pasp", b"free"))
    assert get_track(video(source, mask=FULL_MASK, color="navy"))["display_aspect_ratio"] == "2:1"


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mask.mp4", H264),
        ("mask.mp4", "-pix_fmt yuvj420p -qp 1"),
        ("mask.mkv", "-c:v ffv1"),
        ("mask.mkv", "-c:v ffv1 -pix_fmt gray16le"),
        ("mask.mkv", "-c:v ffv1 -vf format=yuv420p10le,extractplanes=y -color_range tv"),
        ("mask.webm", "-pix_fmt yuv420p -lossless 1"),
    ],
)
def test_mask_video_levels(video, clip, name, settings):
    masks = clip(name, [create_solid(level) for level in (0, 255, 128, 1)], settings)
    result = decode_video(video(clip("in.mp4", create_gray_frames([200] * 4)), mask=masks, format="mkv"), "rgba")[
        :, 24, 32, 3
    ]
    assert result[:2].tolist() == [0, 255]
    assert max_difference(result[2:], [128, 1]) <= 1


def test_a_mask_video_at_another_rate_is_paired_by_time(video, clip):
    masks = clip("mask.mkv", [create_solid(level, (32, 32)) for level in (0, 255, 0)], "-c:v ffv1", rate=10)
    result = video(clip("in.mp4", create_gray_frames([200] * 9)), mask=masks, color="black")
    assert max_difference(read_levels(result), [0, 0, 0, 200, 200, 200, 0, 0, 0]) <= 3


def test_a_mask_that_ends_early_is_an_error_with_both_lengths(server, clip):
    response = server.post(
        "videos",
        video=clip("in.mp4", create_gray_frames([9] * 60)),
        mask=clip("mask.mp4", create_gray_frames([255] * 30)),
        color="red",
    )
    assert (response.status_code, response.json()["code"]) == (422, "mask_too_short")
    assert "1.00 s" in response.json()["detail"]
    assert "2.00 s" in response.json()["detail"]


@pytest.mark.parametrize("name", ["webcam_signer_480p.mkv", "webcam_two_720p.mp4"])
def test_real_clips_work_with_their_masks(video, name):
    source, masks = needs.require_data(f"clips/{name}"), needs.require_data(f"clips/{name[:-4]}_mask.mkv")
    result, mattes = decode_video(video(source, mask=masks, result="matte")), decode_video(masks)
    assert result.shape == mattes.shape
    assert min(psnr(actual, expected) for actual, expected in zip(result, mattes, strict=True)) > 30


@pytest.mark.parametrize(("format", "codec"), [("", "vp9"), ("mov", "prores"), ("mkv", "ffv1"), ("gif", "gif")])
def test_transparent_output_has_no_source_background(video, clip, format, codec):
    result = video(clip("in.mp4", [create_quadrants()] * 3), mask=HALF_MASK, format=format)
    frame = decode_video(result, "rgba")[-1]
    assert get_track(result)["codec_name"] == codec
    assert max_difference(get_quadrant_colors(frame)[::2], [(*RED, 255), (*BLUE, 255)]) <= 5
    assert max_difference(get_quadrant_colors(frame)[1::2, 3], 0) <= 1
    assert max_difference(*get_quadrant_colors(frame)[1::2]) <= 2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("in.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p"),
        ("in.webm", "-c:v libvpx -auto-alt-ref 0 -pix_fmt yuva420p"),
        ("in.mov", "-c:v prores_ks -pix_fmt yuva444p10le"),
        ("in.mkv", "-c:v ffv1"),
    ],
)
def test_a_videos_own_alpha_is_the_matte_even_if_it_starts_opaque(video, clip, name, settings):
    source = clip(
        name, [np.dstack([create_solid(RED), alpha]) for alpha in (create_solid(255), create_left_mask())], settings
    )
    assert (
        max_difference(
            [get_quadrant_colors(frame)[:2] for frame in decode_video(video(source, color="navy"))],
            [[RED, RED], [RED, NAVY]],
        )
        <= 6
    )
    assert max_difference(get_quadrant_colors(decode_video(video(source), "rgba")[1])[:2, 3], [255, 0]) <= 2


def test_transparent_mp4_is_rejected(server, clip):
    problem = server.post("videos", video=clip("in.mp4", [create_quadrants()]), mask=HALF_MASK, format="mp4").json()
    assert (problem["status"], problem["code"]) == (422, "needs_alpha")
    assert "webm or mov" in problem["detail"]


@pytest.mark.parametrize(
    ("name", "audio_codec", "format", "expected"),
    [
        ("in.mp4", "aac", "mp4", "aac"),
        ("in.mp4", "aac", "webm", "opus"),
        ("in.mp4", "aac -ac 6", "webm", "opus"),
        ("in.mkv", "libopus", "mp4", "aac"),
        ("in.mkv", "libopus", "webm", "opus"),
        ("in.ts", "aac", "mp4", "aac"),
        ("in.ts", "aac", "mkv", "aac"),
        ("in.ts", "ac3", "mp4", "aac"),
        ("in.mov", "pcm_s16le", "mov", "pcm_s16le"),
        ("in.avi", "pcm_s16le", "mp4", "aac"),
        ("in.mp4", "libmp3lame", "mp4", "mp3"),
        ("in.mp4", "aac", "mkv", "aac"),
        ("in.mkv", "libmp3lame -ar 11025", "mp4", "aac"),
        ("in.mkv", "dca -strict -2", "mp4", "aac"),
        ("in.mov", "adpcm_ima_qt", "mov", "aac"),
        ("in.flv", "aac", "mp4", "aac"),
        ("in.mxf", "pcm_s24le", "mov", "pcm_s24le"),
    ],
)
def test_audio_video_sync(video, clip, name, audio_codec, format, expected):
    beep = "-f lavfi -i aevalsrc=sin(6000*t)*between(t\\,1\\,1.2):d=2:s=48000"
    source = clip(name, create_gray_frames([0] * 30 + [255] * 6 + [0] * 24), f"{H264} -c:a {audio_codec}", inputs=beep)
    result = video(source, mask=FULL_MASK, color="navy", format=format)
    flash = get_frame_times(result)[np.argmax(read_levels(result) > 128)]
    assert get_track(result, "audio")["codec_name"] == expected
    assert abs(find_beeps(result)[0] - flash) < 1 / 30


def test_audio_longer_than_video_is_kept(video, clip):
    source = clip("in.mp4", create_gray_frames([9] * 3), inputs="-f lavfi -i sine=d=15")
    assert float(get_track(video(source, mask=FULL_MASK, color="navy"), "audio")["duration"]) == pytest.approx(
        15, abs=0.05
    )


def test_real_audio_is_copied_bit_for_bit(video):
    source = needs.require_data("clips/greenscreen_audio_192p.mp4")
    result = video(source, matte="chroma", color="navy")
    assert ffmpeg("-i", result, "-vn -c copy -f md5 -") == ffmpeg("-i", source, "-vn -c copy -f md5 -")
    assert get_frame_times(result) == pytest.approx(get_frame_times(source), abs=0.001)


@pytest.mark.parametrize("format", ["mp4", "webm", "mov", "mkv"])
def test_variable_frame_rate_timestamps(video, clip, format):
    slowing = "-vf setpts=if(lt(N\\,30)\\,N\\,3*N-60)/30/TB -fps_mode passthrough"
    result = video(
        clip("in.mp4", create_gray_frames(range(40)), f"{slowing} {H264}"), mask=HALF_MASK, color="navy", format=format
    )
    assert get_frame_times(result) == pytest.approx([*np.arange(30) / 30, *(1 + np.arange(10) / 10)], abs=0.001)


def test_a_fast_clip_keeps_its_speed_as_a_gif(video, clip):
    times = get_frame_times(
        video(clip("in.mp4", create_gray_frames(range(0, 240, 4)), rate=60), mask=HALF_MASK, color="navy", format="gif")
    )
    assert min(np.diff(times)) > 0.019
    assert times[-1] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(("name", "settings"), [("loop.mp4", H264), ("loop.gif", "-pix_fmt gray")])
def test_a_background_video_loops_at_its_own_speed(video, clip, name, settings):
    levels = [0, 50, 100, 150, 200]
    result = video(
        clip("in.mp4", create_gray_frames([255] * 90)),
        mask=EMPTY_MASK,
        background=clip(name, create_gray_frames(levels), settings, rate=5),
    )
    assert max_difference(read_levels(result), np.tile(np.repeat(levels, 6), 3)) <= 4


def test_concatenated_recordings_with_different_sizes(video, clip):
    small, large = (
        clip(f"{size[0]}.ts", create_gray_frames([level] * 60, size))
        for level, size in ((50, (64, 48)), (200, (128, 96)))
    )
    result = video(small.read_bytes() + large.read_bytes(), mask=FULL_MASK, color="navy")
    assert max_difference(read_levels(result), [50] * 60 + [200] * 60) <= 3
    assert get_frame_times(result)[-1] == pytest.approx(119 / 30, abs=0.01)


@pytest.mark.parametrize("field", ["video", "mask", "background"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *[(f"in.{name}", H264) for name in ("mp4", "mkv", "avi")],
        ("in.mp4", f"{H264} -movflags +faststart"),
        ("in.mp4", f"{H264} -g 5 -movflags frag_keyframe+empty_moov"),
        ("in.webm", "-live 1 -deadline realtime"),
        ("in.gif", ""),
        ("in.apng", ""),
        ("in.flv", H264),
        ("in.ogv", "-q 5"),
        ("in.y4m", "-pix_fmt yuv420p"),
        ("in.mxf", "-r 25"),
    ],
)
def test_truncated_file_is_rejected(server, clip, name, settings, field):
    complete = clip(name, [create_noise(seed=seed) for seed in range(20)], settings).read_bytes()
    parts = {"video": complete, "mask": HALF_MASK, "background": HALF_MASK}
    assert server.post("videos", **parts).status_code == 200
    problem = server.post("videos", **{**parts, field: complete[: len(complete) // 2 | 1]}).json()
    assert problem["status"] == 422
    assert problem["detail"].startswith(f"{field}: the video is truncated or corrupt")
