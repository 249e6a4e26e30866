import io
import re

import numpy as np
import pillow_heif
from PIL import Image
from playwright.sync_api import expect

from tests.clips import ffmpeg
from tests.images import RED, create_quadrants, create_solid, decode, encode
from tests.web.support import (
    AMBER,
    BLUE,
    KEY,
    SIZE,
    convert_file,
    create_upload,
    decode_frames,
    get_matching_fraction,
    is_cut_out,
)

RECORD_FORMS = """() => {
    const { send } = XMLHttpRequest.prototype;
    XMLHttpRequest.prototype.send = function (body) { send.call(this, (window.lastForm = body)); };
}"""


def test_dropped_photo_follows_controls(tab, photo, footage):
    tab.drop_file(photo)
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    assert get_matching_fraction(tab.read_pixels("before"), decode(photo.read_bytes())) > 0.99
    assert tab.download_result().suggested_filename == "call-mattestream.jpg"

    tab.upload_background(encode(create_quadrants(SIZE)))
    tab.wait_for_image(lambda image: footage.has_background(create_quadrants(SIZE), image))

    tab.get_radio("Transparent").check()
    download = tab.download_result()
    assert download.suggested_filename == "call-mattestream.png"
    assert is_cut_out(footage, decode(download.path().read_bytes()))


def test_clip_job(tab, clip, footage):
    tab.pick_files(clip)
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    download = tab.download_result()
    assert download.suggested_filename == "call-mattestream.mp4"
    assert [footage.has_background(BLUE, frame) for frame in decode_frames(download.path())] == [True] * len(
        decode_frames(clip)
    )
    expect(tab.page.get_by_label("The original")).to_have_js_property("paused", False)

    submissions, deletions = tab.record_requests("POST"), tab.record_requests("DELETE")
    tab.get_button("Blue").click()
    tab.page.get_by_label("Crop photos").check()
    assert not tab.shows_no_result()

    stale = tab.page.get_by_label("The result").element_handle()
    tab.get_radio("Transparent").check()
    assert stale.evaluate("video => video.paused && !video.isConnected")
    tab.wait_for_image(lambda image: is_cut_out(footage, image))
    assert tab.download_result().suggested_filename == "call-mattestream.webm"
    assert len(submissions) == len(deletions) == 1

    tab.page.reload()
    tab.wait_for_image(lambda image: is_cut_out(footage, image))
    assert len(submissions) == 1


def test_job_progress_reload_and_cancel(tab, server, green_screen, tmp_path):
    """The job is real. Its status is mocked, so that it cannot finish first."""
    status = {"status": "running", "progress": 0.25, "eta_seconds": 95}

    def mock_status(route):
        route.fulfill(json=status) if route.request.method == "GET" else route.continue_()

    tab.page.route("**/v1/jobs/*", mock_status)
    tab.get_radio("Green screen").check()
    tab.pick_files(convert_file(green_screen, tmp_path / "short.mp4"))
    expect(tab.status).to_have_text("short.mp4: 25%, 1:35 left")
    tab.page.reload()
    expect(tab.page.get_by_role("progressbar")).to_have_js_property("value", 0.25)

    tab.page.route("**/v1/jobs/*", lambda route: route.abort(), times=1)
    expect(tab.status).to_contain_text("Waiting for the server")
    expect(tab.status).to_contain_text("25%")

    with tab.page.expect_response(lambda response: response.request.method == "DELETE") as deleted:
        tab.get_button("Cancel").click()
    assert (deleted.value.status, server.http.get(deleted.value.url).status_code) == (204, 404)
    expect(tab.status).to_have_text("short.mp4: Cancelled")


def create_cutout(x=16, size=(64, 48)):
    image = create_solid((0, 0, 0, 0), size)
    image[12:36, x : x + 20] = (*RED, 255)
    return image


def test_several_files_with_crop_canvas_and_format(tab):
    tab.pick_files([create_upload(f"{name}.webp", encode(create_cutout(), "webp", lossless=True)) for name in "abc"])
    image = tab.wait_for_image()
    assert get_matching_fraction(image[[24, 24], [24, 56]], [RED, BLUE], 30) == 1
    tab.get_button("Remove b.webp").click()

    tab.page.get_by_label("Crop photos").check()
    tab.wait_for_image(lambda image: image.shape[1] < 32)
    tab.page.get_by_label("Canvas").select_option("1080x1350")
    tab.page.get_by_label("Photo format").select_option("png")
    tab.wait_for_image(lambda image: image.shape[:2] == (1350, 1080))
    expect(tab.page.get_by_role("listitem")).to_have_text([re.compile("a.webp Done"), re.compile("c.webp Done")])

    downloads = []
    tab.page.on("download", lambda download: downloads.append(download))
    tab.get_button("Download all").click()
    tab.wait_until(lambda: len(downloads) == 2)
    assert [download.suggested_filename for download in downloads] == ["a-mattestream.png", "c-mattestream.png"]
    assert Image.open(downloads[1].path()).size == (1080, 1350)


def test_slider_reveals_original(tab):
    tab.pick_files(create_upload("cutout.png", encode(create_cutout())))
    tab.wait_for_image()
    stage, fractions = tab.page.locator("#stage"), []
    for key in ("Home", "End"):
        tab.page.get_by_label("Before and after").press(key)
        fractions.append(get_matching_fraction(decode(stage.screenshot()), BLUE))
    assert fractions[0] > 0.5
    assert fractions[1] < 0.01


def test_animations_keep_their_frames(tab):
    first, *others = (Image.fromarray(create_cutout(x)) for x in (4, 20, 36))
    for name in ("gif", "png", "webp"):
        disposal = {"disposal": 2} if name == "gif" else {}
        data = encode(first, name, save_all=True, append_images=others, duration=100, **disposal)
        tab.pick_files(create_upload(f"{name}.{name}", data))
        expect(tab.status).to_have_text(f"{name}.{name}: Done")
        assert Image.open(tab.download_result().path()).n_frames == 3


def test_heic_preview_and_relative_blur(tab):
    pillow_heif.from_pillow(Image.fromarray(create_quadrants((2560, 64)))).save(file := io.BytesIO())
    tab.page.evaluate(RECORD_FORMS)
    tab.get_radio("Blur").check()
    tab.get_radio("Green screen").check()
    tab.pick_files({"name": "photo.heic", "mimeType": "image/heic", "buffer": file.getvalue()})
    tab.wait_for_image(lambda image: get_matching_fraction(image, create_quadrants((2560, 64)), 40) > 0.8, "before")
    tab.page.wait_for_function("() => window.lastForm.get('blur') === '60'")


def test_messages_for_unusable_files(tab, footage, tmp_path):
    (deleted := tmp_path / "deleted.png").write_bytes(encode(create_cutout()))
    tab.pick_files(deleted)
    tab.wait_for_image()
    deleted.unlink()
    tab.get_button("Amber").click()
    expect(tab.notice).to_contain_text("moved, changed or deleted")

    ffmpeg("-f lavfi -i anullsrc -t 0.1", audio := tmp_path / "audio.mp4")
    tab.get_radio("Person").check()
    for file, message in [
        (create_upload("empty.png", b""), "That file is empty"),
        (create_upload("voice.m4a", audio.read_bytes()), "sound, but no picture"),
        (create_upload("nobody.png", encode(create_solid(RED))), "No subject was found"),
        (audio, "sound, but no picture"),
    ]:
        tab.pick_files(file)
        expect(tab.notice).to_contain_text(message)
        assert tab.shows_no_result()


def test_clip_that_browser_cannot_decode(tab, clip, footage, tmp_path):
    tab.drop_file(convert_file(clip, tmp_path / "lossless.mkv", "-c:v", "ffv1"))
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    expect(tab.page.get_by_label("Before and after")).to_be_hidden()


def test_green_screen(tab, green_screen):
    tab.get_radio("Green screen").check()
    tab.get_button("Amber").click()
    tab.pick_files(green_screen)
    image, original = tab.wait_for_image(), decode(green_screen.read_bytes(), "RGB")
    wall, is_dark = np.s_[20:100, 10:60], original.max(axis=-1) < 60
    assert get_matching_fraction(image[wall], AMBER) > 0.95
    assert get_matching_fraction(image[is_dark], original[is_dark], tolerance=30) > 0.9


def test_invalid_file_name_stays_text(tab, photo, footage):
    tab.pick_files(photo)
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    name = "<img src=x><b>bold.png"
    tab.pick_files(create_upload(name, b"not an image"))
    expect(tab.notice).to_contain_text("cannot read that kind of file")
    expect(tab.status).to_have_text(f"{name}: Failed")
    assert tab.shows_no_result()


def test_retry_after_unreachable_server(tab, photo):
    tab.page.context.set_offline(True)
    tab.pick_files(photo)
    expect(tab.notice).to_contain_text("could not be reached")
    assert tab.shows_no_result()
    tab.page.context.set_offline(False)
    tab.get_button("Retry").click()
    tab.wait_for_image()


def test_key_submission_retries_file(open_page, server_with_key, photo, footage):
    tab = open_page(server_with_key.url)
    tab.pick_files(photo)
    expect(tab.notice).to_contain_text("API key is missing or wrong")
    assert tab.shows_no_result()

    tab.enter_key(KEY)
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    expect(tab.notice).to_have_text("")
