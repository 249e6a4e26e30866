from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clips import write_clip
from tests.images import (
    NAVY,
    RED,
    create_left_mask,
    create_noise,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)
from tests.servers import Server

PHOTO, MASK = encode(create_solid(RED), "jpeg", quality=98), encode(create_left_mask())
NOISE_JPEG = encode(create_noise(), "jpeg")


def test_composite_returns_server_timing(server):
    response = server.post("composite", image=PHOTO, mask=MASK, background=encode(create_solid(NAVY)))
    assert max_difference(get_quadrant_colors(decode(response.content))[:2], [RED, NAVY]) <= 3
    stages = [part.split(";")[0] for part in response.headers["server-timing"].split(", ")]
    assert stages == ["queue", "decode", "matte", "blend", "encode"]


@pytest.mark.parametrize(
    ("input_format", "options", "expected"),
    [
        ("jpeg", {"color": "red"}, "jpeg"),
        ("jpeg", {}, "png"),
        ("jpeg", {"color": "transparent"}, "png"),
        ("webp", {}, "webp"),
        ("avif", {"color": "red"}, "jpeg"),
        ("bmp", {"color": "red"}, "png"),
        ("png", {"color": "red", "format": "JPG"}, "jpeg"),
    ],
)
def test_default_output_format(server, input_format, options, expected):
    response = server.post("composite", image=encode(create_solid(RED), input_format), mask=MASK, **options)
    assert response.headers["content-type"] == f"image/{expected}"


def test_lower_quality_reduces_file_size(server):
    low, high = (
        len(server.post("composite", image=NOISE_JPEG, mask=MASK, color="red", quality=q).content) for q in (20, 95)
    )
    assert low < high / 2


def test_multipart_form_variants(server):
    parts = [
        ('name="image"; filename="../我的 \\"照片\\".JPG"', encode(create_solid(RED))),  # a PNG, with no content type
        ('name="mask"', MASK),
        ('name="background"; filename=""', b""),
        ('name="blur"', b""),
        ('name="color"', b"\xef\xbb\xbf Navy\r\n"),
        ('name="invert"', b"on"),
    ]
    body = b"".join(
        f"--x\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + data + b"\r\n"
        for disposition, data in parts
    )
    headers = {"content-type": 'Multipart/Form-Data; boundary="x"'}
    response = server.http.post("/v1/composite", content=iter([body, b"--x--\r\n"]), headers=headers)
    assert max_difference(get_quadrant_colors(decode(response.content))[:2], [NAVY, RED]) == 0
    assert "JPG" not in str(response.headers) + server.read_log()


@pytest.mark.parametrize(
    ("parts", "status", "code", "expected_text"),
    [
        ({"image": b""}, 422, "missing_input", "image: missing"),
        ({"image": b"%PDF-1.7"}, 415, "unsupported_format", "image: the file is not in a supported image format"),
        ({"background": b"navy"}, 415, "unsupported_format", "background:"),
        ({"image": NOISE_JPEG[:1500]}, 422, "damaged_input", "image: this jpeg file is truncated or corrupt"),
        ({"image": NOISE_JPEG[:1500] + b"\xff\xd9", "color": "red"}, 422, "damaged_input", "image:"),
        ({"mask": MASK[:60]}, 422, "damaged_input", "mask: this png"),
        ({"overlay": encode(create_noise(), "webp")[:300]}, 422, "damaged_input", "overlay: this webp"),
        ({"colour": "red"}, 422, "invalid_option", "known names are matte, model, color"),
        ({"photo": PHOTO}, 422, "invalid_option", "file fields are image, mask"),
        ({"color": "blurple"}, 422, "invalid_option", "color: 'blurple'"),
        ({"color": "red", "blur": 3}, 422, "invalid_option", "at most one"),
        ({"background": PHOTO, "blur": 3}, 422, "invalid_option", "at most one"),
        ({"blur": 1e9}, 422, "invalid_option", "1000"),
        ({"roi": "100,100,5,5"}, 422, "invalid_option", "outside the 64x48 frame"),
        ({"format": "jpeg"}, 422, "needs_alpha", "png or webp"),
        ({"format": "mp4"}, 422, "invalid_option", "is for videos"),
        ({"mask": b"", "matte": "mask"}, 422, "missing_input", "no mask"),
        ({"matte": "alpha"}, 422, "invalid_input", "has no alpha"),
        ({"image": encode(create_solid(RED, (17000, 1))), "format": "webp"}, 422, "invalid_option", "Use png"),
        ({"color": "x" * 5000}, 413, "too_large", "'color'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_returns_problem_document(server, parts, status, code, expected_text):
    response = server.post("composite", **{"image": PHOTO, "mask": MASK, **parts})
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert (response.json()["status"], response.json()["code"]) == (status, code)
    assert expected_text in response.json()["detail"]


def test_malformed_request_returns_problem_document(server, tmp_path):
    malformed = {"content": b"--x\r\nnonsense", "headers": {"content-type": "multipart/form-data; boundary=x"}}
    assert server.http.post("/v1/composite", json={}).json()["status"] == 415
    assert server.http.post("/v1/composite", **malformed).json()["code"] == "bad_form"
    assert server.http.get("/v1/composite").json()["status"] == 405
    assert server.http.get("/nowhere").json()["status"] == 404
    assert (
        "/v1/videos"
        in server.post("composite", image=write_clip(tmp_path / "in.mp4", [create_solid(RED)])).json()["detail"]
    )
    assert server.post("videos", video=PHOTO).json()["status"] == 415


def test_devices_and_metrics(server):
    names = [
        ("requests_total", {"route": "/v1/composite", "status": "200"}),
        ("batch_size_count", {}),
        ("stage_seconds_count", {"stage": "encode"}),
    ]
    before = [server.get_metric(name, **labels) for name, labels in names]
    server.post("composite", image=PHOTO, mask=MASK, color="red")
    assert [server.get_metric(name, **labels) - 1 for name, labels in names] == before
    (device,) = server.http.get("/v1/devices").json()["devices"]
    assert (device["kind"], device["queue"], device["healthy"]) == ("cpu", 0, True)
    assert [server.http.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3


def test_missing_model_returns_503_only_for_its_requests(tmp_path):
    with Server(model_directory=tmp_path, env={"HF_HUB_CACHE": str(tmp_path)}) as server:
        response = server.post("composite", image=PHOTO)
        assert (response.status_code, response.json()["code"]) == (503, "model_unavailable")
        assert "MATTESTREAM_BEST_MODEL" in response.text
        assert str(tmp_path) not in response.text
        assert int(response.headers["retry-after"]) > 0
        assert server.post("composite", image=PHOTO, mask=MASK).status_code == 200


def test_concurrent_large_images_fit_default_limits(server):
    photo, mask = encode(create_solid(RED, (6000, 4000)), "jpeg"), encode(create_left_mask((6000, 4000)))
    with ThreadPoolExecutor(4) as threads:
        responses = threads.map(lambda _: server.post("composite", image=photo, mask=mask, background=photo), range(8))
        assert {response.status_code for response in responses} == {200}
