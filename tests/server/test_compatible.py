"""The routes of remove.bg and rembg. Most inputs are cutouts, whose alpha is an exact matte."""

import base64
import io
import socket
import zipfile

import numpy as np
import pytest
import remove_bg_api
from PIL import Image

from tests import needs
from tests.images import BLUE, RED, WHITE, create_solid, decode, encode, max_difference
from tests.servers import Server, wait_until
from tests.sockets import start_upload

PIXELS = create_solid((0, 0, 0, 0), (200, 100))
PIXELS[10:50, 20:100] = (*RED, 255)
CUTOUT = encode(PIXELS)


def load_portrait(suffix=".jpg"):
    for name in ("selfie", "modnet", "rvm", "u2netp"):
        needs.require_model(name)
    return Image.open(needs.require_data(f"stills/portrait_1080p{suffix}")).reduce(4)


def post_removebg(server, files=None, headers=None, **fields):
    return server.http.post("/v1.0/removebg", files=files or {"image_file": CUTOUT}, data=fields, headers=headers)


def get_error(response):
    (error,) = response.json()["errors"]
    assert error["title"]
    return response.status_code, error["code"]


@pytest.fixture(scope="module")
def guarded_server():
    with Server(api_key="secret", max_requests=1, max_still_pixels=300_000, max_still_bytes=500_000) as running:
        yield running


def test_published_client(guarded_server, monkeypatch, tmp_path):
    monkeypatch.setattr(remove_bg_api, "API_URL", f"{guarded_server.url}/v1.0")
    monkeypatch.setenv("no_proxy", "*")
    client = remove_bg_api.RemoveBg("secret")
    assert client.account.balance() > 0
    load_portrait().save(photo := tmp_path / "photo.jpg")
    cutout = decode(client.remove_bg_file(photo))
    assert (cutout[0, 0, 3], cutout[-20, cutout.shape[1] // 2, 3]) == (0, 255)
    assert np.array_equal(decode(client.remove_bg_base64(base64.b64encode(CUTOUT))), PIXELS)
    with pytest.raises(remove_bg_api.Errors.ApiErrorCode400):
        client.remove_bg_bytes(b"not an image")
    with pytest.raises(remove_bg_api.Errors.ApiErrorCode403):
        remove_bg_api.RemoveBg("wrong")


def test_keys_and_limits(guarded_server):
    key, http = {"X-Api-Key": "secret"}, guarded_server.http
    assert get_error(post_removebg(guarded_server)) == (403, "auth_failed")
    assert http.post("/api/remove", files={"file": CUTOUT}).status_code == 401
    assert http.post("/api/remove", files={"file": CUTOUT}, headers={"Authorization": "Bearer secret"}).is_success
    too_wide = {"image_file": encode(create_solid(RED, (1000, 1000)))}
    assert get_error(post_removebg(guarded_server, too_wide, key)) == (400, "resolution_too_high")
    too_long = http.post("/v1.0/removebg", json={"image_file_b64": "A" * 700_000}, headers=key)
    assert get_error(too_long) == (400, "file_too_large")
    with start_upload(guarded_server, headers="Authorization: Bearer secret\r\n"):
        wait_until(lambda: guarded_server.get_metric("admitted", kind="stills"))
        response = post_removebg(guarded_server, headers=key)
    assert (*get_error(response), response.headers["retry-after"]) == (429, "rate_limit_exceeded", "1")


@pytest.mark.parametrize(
    ("fields", "size", "box"),
    [
        ({"size": "", "crop": "", "bg_image_url": ""}, (200, 100), (20, 10, 100, 50)),
        ({"crop": "true"}, (80, 40), (0, 0, 80, 40)),
        ({"crop": "true", "crop_margin": "10% 5px"}, (90, 48), (5, 4, 85, 44)),
        ({"crop": "true", "crop_margin": "300px"}, (160, 80), (40, 20, 120, 60)),
        ({"scale": "80%"}, (200, 100), (20, 10, 180, 90)),
        ({"position": "center"}, (200, 100), (60, 30, 140, 70)),
        ({"position": "100%", "scale": "20%"}, (200, 100), (160, 80, 200, 100)),
        ({"position": "original", "scale": "40%"}, (200, 100), (20, 10, 100, 50)),
        ({"roi": "25% 0% 100% 80px"}, (200, 100), (50, 10, 100, 50)),
    ],
)
def test_removebg_layout(server, fields, size, box):
    response = post_removebg(server, format="png", **fields)
    alpha = decode(response.content)[..., 3]
    assert (alpha.shape[::-1], Image.fromarray(alpha > 127).getbbox()) == (size, box)
    assert (int(response.headers["x-width"]), int(response.headers["x-height"])) == size


def test_removebg_size_is_a_ceiling(server):
    files = {"image_file": encode(Image.fromarray(PIXELS).resize((1000, 500)))}
    assert decode(post_removebg(server, files).content).shape == (354, 707, 4)
    assert decode(post_removebg(server, files, size="auto").content).shape == (500, 1000, 4)


@pytest.mark.parametrize(
    ("fields", "files", "media_type", "corner"),
    [
        ({"bg_color": "00f"}, {}, "image/jpeg", (0, 0, 255)),
        ({"bg_color": "81d4fa77"}, {}, "image/png", (0x81, 0xD4, 0xFA, 0x77)),
        ({"format": "jpg"}, {}, "image/jpeg", WHITE),
        ({"format": "webp", "bg_color": "White"}, {}, "image/webp", WHITE),
        ({"channels": "alpha"}, {}, "image/png", 0),
        ({}, {"bg_image_file": encode(create_solid(BLUE))}, "image/jpeg", BLUE),
    ],
)
def test_removebg_background_and_format(server, fields, files, media_type, corner):
    response = post_removebg(server, {"image_file": CUTOUT, **files}, **fields)
    assert response.headers["content-type"] == media_type
    assert max_difference(decode(response.content)[-1, -1], corner) <= 2


def test_removebg_zip(server):
    archive = zipfile.ZipFile(io.BytesIO(post_removebg(server, format="zip").content))
    assert np.array_equal(decode(archive.read("alpha.png")), PIXELS[..., 3])
    assert max_difference(decode(archive.read("color.jpg"))[30, 60], RED) <= 3


@pytest.mark.parametrize(
    ("fields", "has_shadow"),
    [
        ({"shadow_type": "3D"}, True),
        ({"shadow_type": "drop", "shadow_opacity": "0"}, False),
        ({"shadow_type[other]": "drop", "shadow_opacity[other]": "auto"}, True),
        ({"add_shadow": "true", "shadow_type[person]": "drop"}, False),
    ],
)
def test_removebg_shadow(server, fields, has_shadow):
    assert (decode(post_removebg(server, **fields).content)[50, 60, 3] > 50) == has_shadow


def test_removebg_json(server):
    body = {"image_file_b64": base64.b64encode(CUTOUT).decode(), "crop": True, "bg_color": None}
    response = server.http.post("/v1.0/removebg", json=body, headers={"Accept": "application/json"})
    data = response.json()["data"]
    assert decode(base64.b64decode(data.pop("result_b64"))).shape == (40, 80, 3)
    assert data == {"foreground_left": 20, "foreground_top": 10, "foreground_width": 80, "foreground_height": 40}
    assert [response.headers[f"x-{name}"] for name in ("foreground-top", "credits-charged")] == ["10", "0"]
    for content in (b"[1]", b"{", b"[" * 10_000):
        malformed = server.http.post("/v1.0/removebg", content=content, headers={"Content-Type": "application/json"})
        assert get_error(malformed) == (400, "bad_form")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, "person"), ({"type": "graphic"}, "other"), ({"type": "graphic", "type_level": "2"}, "graphics")],
)
def test_removebg_subject_type(server, fields, expected):
    assert post_removebg(server, {"image_file": encode(load_portrait())}, **fields).headers["x-type"] == expected


@pytest.mark.parametrize(
    ("files", "fields", "code"),
    [
        ({"image_file": b""}, {}, "missing_source"),
        ({}, {"image_file_b64": "AAAA"}, "multiple_sources"),
        ({"bg_image_file": CUTOUT}, {"bg_color": "red"}, "multiple_bg_sources"),
        ({"image_file": b"text"}, {}, "invalid_file_type"),
        ({"image_file": CUTOUT[:100]}, {}, "failed_to_read_image"),
        ({}, {"roi": "0px 0px 300px 50px"}, "roi_exceeds_bounds"),
        ({}, {"roi": "10% 0% 10% 100%"}, "roi_region_empty"),
        ({}, {"roi": "60% 60% 100% 100%"}, "unknown_foreground"),
        ({}, {"crop_margin": "10px"}, "invalid_crop_margin"),
        ({}, {"colour": "red"}, "invalid_parameters"),
        *[({}, {name: "5"}, f"invalid_{name}") for name in ("size", "format", "roi", "scale", "position", "bg_color")],
    ],
)
def test_removebg_errors(server, files, fields, code):
    assert get_error(post_removebg(server, {"image_file": CUTOUT} | files, **fields)) == (400, code)


def test_urls_are_never_opened(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"
        assert get_error(server.http.post("/v1.0/removebg", data={"image_url": url})) == (400, "failed_image_download")
        assert get_error(post_removebg(server, bg_image_url=url)) == (400, "failed_bg_download")
        response = server.http.get("/api/remove", params={"url": url})
        assert (response.status_code, "does not fetch URLs" in response.json()["detail"]) == (400, True)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("fields", "query", "corner", "subject"),
    [
        ({"a": "true", "af": "250"}, {}, (0, 0, 0, 0), (*RED, 255)),
        ({"om": "true", "ppm": "true"}, {}, 0, 255),
        ({}, {"bgc": "0,0,255,128"}, (0, 0, 255, 128), (*RED, 255)),
        ({}, {"bgc": "0,0,255,255", "extras": "{}"}, (0, 0, 255), RED),
    ],
)
def test_rembg(server, fields, query, corner, subject):
    response = server.http.post("/api/remove", files={"file": CUTOUT}, data=fields, params=query)
    assert response.headers["content-type"] == "image/png"
    assert max_difference(decode(response.content)[[-1, 30], [-1, 60]], [corner, subject]) == 0


@pytest.mark.parametrize("model", ["u2net", "u2net_human_seg"])
def test_rembg_model(server, model):
    response = server.http.post(
        "/api/remove", files={"file": encode(load_portrait())}, data={"model": model, "om": "1"}
    )
    expected = np.asarray(load_portrait("_mask.png"))
    assert np.mean((decode(response.content) > 127) == (expected > 127)) > (0.9 if "human" in model else 0.75)


def test_rembg_errors(server):
    for parts, field in (({"file": CUTOUT, "model": (None, "sam")}, "model"), ({"om": (None, "true")}, "file")):
        response = server.http.post("/api/remove", files=parts)
        assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", field])
    response = server.http.post("/api/remove", files={"file": b"text"})
    assert (response.status_code, response.json()["detail"][:6]) == (400, "file: ")
