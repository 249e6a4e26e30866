"""Audio layouts, track metadata, interlacing, cropping and format detection."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from mattestream.media.sniff import is_video
from tests.clips import H264, decode_video, ffmpeg, get_track, probe_file, write_clip
from tests.images import (
    GREEN,
    RED,
    create_left_mask,
    create_noise,
    create_quadrants,
    create_solid,
    encode,
    get_quadrant_colors,
    max_difference,
)
from tests.sockets import open_stream

KEEP_ALL = {"mask": encode(create_solid(255)), "color": "navy"}
TONE = "-f lavfi -i sine=d=0.4:r=48000"


def get_audio_tracks(path):
    return [stream for stream in probe_file(path)["streams"] if stream["codec_type"] == "audio"]


@pytest.mark.parametrize(
    ("format", "codecs"), [("mkv", ["dts", "aac"]), ("mp4", ["aac", "aac"]), ("webm", ["opus", "opus"])]
)
def test_every_audio_track_keeps_its_properties(video, tmp_path, format, codecs):
    settings = (
        f"{H264} -map 0 -map 1 -map 1 -c:a:0 dca -strict -2 -ac:a:0 6 -c:a:1 aac -disposition:a:0 0 "
        "-disposition:a:1 default -metadata:s:a:0 language=fra -metadata:s:a:1 language=jpn -metadata:s:a:0 title=Mix"
    )
    source = write_clip(tmp_path / "in.mkv", [create_quadrants()] * 12, settings, inputs=TONE)
    result = video(source, **KEEP_ALL, format=format)
    assert [
        (audio["codec_name"], audio["channels"], audio["tags"]["language"], audio["disposition"]["default"])
        for audio in get_audio_tracks(result)
    ] == [(codecs[0], 6, "fra", 0), (codecs[1], 1, "jpn", 1)]
    assert b"Mix" in result.read_bytes()


@pytest.mark.parametrize("format", ["mp4", "webm"])
@pytest.mark.parametrize(("channel_count", "expected"), [(3, 3), (4, 4), (5, 5), (7, 7), (8, 8), (9, 8), (16, 8)])
def test_audio_channel_count(video, tmp_path, channel_count, expected, format):
    audio = f"-f s16le -ar 48000 -ac {channel_count} -t 0.2 -i /dev/zero"
    source = write_clip(tmp_path / "in.mkv", [create_quadrants()] * 6, f"{H264} -c:a copy", inputs=audio)
    assert get_track(video(source, **KEEP_ALL, format=format), "audio")["channels"] == expected


def test_audio_layout_change_in_mid_stream(video, tmp_path):
    segments = (
        write_clip(
            tmp_path / "in.ts", [create_quadrants()] * 12, f"{H264} -c:a ac3 -ac {count}", inputs=TONE
        ).read_bytes()
        for count in (2, 6)
    )
    assert float(get_track(video(b"".join(segments), **KEEP_ALL), "audio")["duration"]) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("name", "size", "settings"),
    [
        ("in.3gp", (176, 144), "-c:v h263 -q 2 -c:a aac"),
        ("in.mxf", (256, 120), "-c:v dnxhd -profile:v dnxhr_sq -vf scale=out_color_matrix=bt709 -pix_fmt yuv422p"),
        ("in.avi", (64, 48), "-c:v mpeg4 -q 2 -c:a adpcm_ms"),
        ("in.avi", (64, 48), "-c:v mpeg4 -q 2 -c:a libmp3lame -ar 11025"),
        ("in.dv", (720, 576), "-pix_fmt yuv420p -ac 2"),
    ],
)
def test_camera_formats_with_audio(video, tmp_path, name, size, settings):
    source = write_clip(tmp_path / name, [create_solid(RED, size)] * 10, settings, rate=25, inputs=TONE)
    result = video(source, **KEEP_ALL)
    assert max_difference(decode_video(result), RED) <= 12
    assert float(get_track(result, "audio")["duration"]) == pytest.approx(0.4, abs=0.15)


@pytest.mark.parametrize("name", ["in.flv", "in.nut", "in.ts"])
def test_other_containers_in_a_stream(server, tmp_path, name):
    source = write_clip(tmp_path / name, [create_noise(seed=seed) for seed in range(5)])
    with open_stream(server, codec="container", options={"color": "red"}) as socket:
        data = source.read_bytes()
        for offset in range(0, len(data), 450):
            socket.send_frame(data[offset : offset + 450], KEEP_ALL["mask"])
        assert [response["type"] for response in socket.finish()] == ["frame"] * 5


@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_interlaced_video_is_deinterlaced(footage, tmp_path, field_order):
    fields = np.zeros((12, 48, 64), np.uint8)
    for index, field in enumerate(fields):
        field[:, index * 4 : index * 4 + 8] = 255
    settings = f"-vf format=yuv420p,interlace={field_order}:lowpass=0 -flags +ildct+ilme {H264}"
    source = write_clip(tmp_path / "in.mp4", fields, settings, rate=50)
    assert max_difference(decode_video(source)[2, 20], decode_video(source)[2, 21]) > 200
    assert max_difference(decode_video(footage(source, **KEEP_ALL))[1:5, 8:-8, :, 1], fields[2:10:2, 8:-8]) < 40


def test_clean_aperture_is_applied(video, tmp_path):
    image = create_solid(GREEN, (128, 96))
    image[16:80, 16:112] = create_quadrants((96, 64))
    data = bytearray(write_clip(tmp_path / "in.mov", [image] * 2).read_bytes())
    offset, clap = data.rindex(b"avcC") - 4, struct.pack(">I4s8i", 40, b"clap", 96, 1, 64, 1, 0, 1, 0, 1)
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        box = data.rindex(name, 0, offset) - 4
        struct.pack_into(">I", data, box, int.from_bytes(data[box : box + 4]) + len(clap))
    data[offset:offset] = clap
    result = decode_video(video(bytes(data), mask=encode(create_left_mask()), color="black"))[0]
    assert result.shape == (64, 96, 3)
    assert max_difference(result[4, 4], RED) <= 6
    assert max_difference(get_quadrant_colors(result)[1], 0) <= 6


@pytest.mark.parametrize("name", ["in.mov", "in.mxf"])
@pytest.mark.parametrize("format", ["mov", "mp4"])
@pytest.mark.parametrize(("rate", "timecode"), [(25, "01:02:03:04"), ("30000/1001", "01:02:03;04")])
def test_timecode_is_kept(video, tmp_path, name, format, rate, timecode):
    source = write_clip(tmp_path / name, [create_quadrants()] * 3, f"{H264} -timecode {timecode}", rate=rate)
    assert get_track(video(source, **KEEP_ALL, format=format))["tags"]["timecode"] == timecode


@pytest.mark.parametrize(("index", "profile"), list(enumerate(["Proxy", "LT", "Standard", "HQ", "4444", "XQ"])))
def test_prores_profile_is_kept_unless_alpha_needs_4444(video, tmp_path, index, profile):
    settings = f"-c:v prores_ks -profile:v {index} -pix_fmt yuv{422 if index < 4 else 444}p10le"
    source = write_clip(tmp_path / "in.mov", [create_quadrants()], settings)
    assert get_track(video(source, **KEEP_ALL))["profile"] == profile
    assert get_track(video(source, mask=encode(create_left_mask()), format="mov"))["profile"] == (
        "XQ" if index == 5 else "4444"
    )


@pytest.mark.parametrize("format", ["TGA", "PPM", "JPEG2000", "ICO", "PCX", "SGI", "QOI", "DDS", "PNG", "GIF", "WEBP"])
def test_single_image_is_not_a_video(format):
    Image.fromarray(create_noise()).save(file := io.BytesIO(), format)
    assert not is_video(file)


@pytest.mark.parametrize("format", ["png", "webp"])
@pytest.mark.parametrize("profile_bytes", [0, 2000])
@pytest.mark.parametrize("frame_count", [1, 2])
def test_animation_is_detected_after_any_metadata(format, profile_bytes, frame_count):
    first, *others = (Image.fromarray(create_noise(seed=seed)) for seed in range(frame_count))
    profile = create_noise().tobytes()[:profile_bytes]
    first.save(file := io.BytesIO(), format, save_all=True, append_images=others, icc_profile=profile)
    assert is_video(file) == (frame_count > 1)


@pytest.mark.parametrize("name", ["in.mxf", "in.flv", "in.mpg", "in.m2v", "in.wmv", "in.3gp"])
@pytest.mark.parametrize("frame_count", [1, 5])
def test_is_video(tmp_path, name, frame_count):
    source = write_clip(tmp_path / name, [create_noise((176, 144))] * frame_count, "", rate=25)
    assert is_video(io.BytesIO(source.read_bytes()))


def test_file_without_video_is_unsupported(server):
    audio = [ffmpeg(TONE, f"-f {muxer} -") for muxer in ("wav", "mp3", "ogg", "matroska")]
    Image.fromarray(create_noise()).save(pdf := io.BytesIO(), "PDF")
    for data in (b"The free text\n" * 200, pdf.getvalue(), bytes(5000), *audio):
        assert server.post("videos", video=data, **KEEP_ALL).json()["code"] == "unsupported_format"


def test_mov_data_reference_is_not_opened(server, tmp_path):
    target = write_clip(tmp_path / "target.mov", [create_quadrants()] * 3)
    data, path = bytearray(target.read_bytes()), bytes(target)
    record = bytes(150) + struct.pack(">hH", 2, len(path)) + path + bytes(len(path) % 2) + struct.pack(">hH", -1, 0)
    offset = data.rindex(b"url ") - 4
    for name in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        box = data.rindex(name, 0, offset) - 4
        struct.pack_into(">I", data, box, int.from_bytes(data[box : box + 4]) + len(record))
    data[offset : offset + 12] = struct.pack(">I4sI", 12 + len(record), b"alis", 0) + record
    assert server.post("videos", video=bytes(data), **KEEP_ALL).status_code in (415, 422)
