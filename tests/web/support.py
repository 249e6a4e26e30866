"""A page object, and assertions on the images that the page shows."""

import base64
import subprocess
from dataclasses import dataclass

import av
import cv2
import numpy as np

from tests import needs
from tests.images import decode
from tests.servers import wait_until

BLUE, AMBER = (0x24, 0x56, 0xC8), (0xF2, 0xB1, 0x34)  # two of the page's swatches; blue is the default
KEY = "sésame-鍵"
INSECURE_HOST = "insecure.test"  # the browser maps it to loopback, but does not trust it as it does loopback
SIZE = (640, 360)
PHONE = {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True}
GRAY = (128, 128, 128)  # the module's background while the chosen one is rejected

_READ_PIXELS = """pane => {
    const media = pane.querySelector("canvas, img, video");
    const width = media?.naturalWidth ?? media?.videoWidth ?? media?.width;
    if (!width || media.readyState < 2 || media.complete === false) return null;
    const canvas = document.createElement("canvas");
    Object.assign(canvas, { width, height: media.naturalHeight ?? media.videoHeight ?? media.height });
    canvas.getContext("2d").drawImage(media, 0, 0);
    return canvas.toDataURL().split(",")[1];
}"""


def convert_file(source, output, *options):
    subprocess.run([needs.require_program("ffmpeg"), "-v", "error", "-y", "-i", source, *options, output], check=True)
    return output


def decode_frames(path, layout="rgb24"):
    with av.open(str(path)) as video:
        return np.stack([frame.to_ndarray(format=layout) for frame in video.decode(video=0)])


def get_matching_fraction(pixels, colors, tolerance=12):
    return np.mean(np.abs(pixels[..., :3].astype(int) - colors).max(axis=-1) <= tolerance)


@dataclass
class Footage:
    """A clip's average image, and the pixels that are people, or background, in all its frames."""

    average: np.ndarray
    people: np.ndarray
    background_region: np.ndarray

    @classmethod
    def from_frames(cls, frames, masks):
        # The masks are a model's work, so they are trusted only well away from their edges.
        def erode_region(region):
            return cv2.erode(region.all(axis=0).astype(np.uint8), np.ones((31, 31), np.uint8)) > 0

        return cls(frames.mean(axis=0), erode_region(masks > 230), erode_region(masks < 25))

    def keeps_people(self, image):
        return get_matching_fraction(image[self.people], self.average[self.people], tolerance=30) > 0.8

    def replaces_background(self, background, image):
        """`background` is a color or an image."""
        return (
            get_matching_fraction(
                image[self.background_region], np.broadcast_to(background, self.average.shape)[self.background_region]
            )
            > 0.9
        )

    def has_background(self, background, image):
        return self.replaces_background(background, image) and self.keeps_people(image)


def is_cut_out(footage, image):
    alpha = image[..., 3]
    return np.mean(alpha[footage.background_region] < 8) > 0.9 and np.mean(alpha[footage.people] > 247) > 0.9


class Tab:
    """Locates elements by their accessible role and name."""

    def __init__(self, page):
        self.page = page
        self.notice, self.status = page.get_by_role("alert"), page.get_by_role("status")

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_radio(self, name):
        return self.page.get_by_role("radio", name=name)

    def start_camera(self):
        self.get_button("Start camera").click()

    def pick_files(self, file):
        with self.page.expect_file_chooser() as chooser:
            self.get_button("Open photos or clips").click()
        chooser.value.set_files(file)

    def drop_file(self, path):
        transfer = self.page.evaluate_handle(
            """([name, data]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([Uint8Array.from(atob(data), (byte) => byte.charCodeAt())], name));
                return transfer;
            }""",
            [path.name, base64.b64encode(path.read_bytes()).decode()],
        )
        self.page.dispatch_event("#before", "drop", {"dataTransfer": transfer})

    def upload_background(self, data):
        with self.page.expect_file_chooser() as chooser:
            self.get_radio("Picture").click()
        chooser.value.set_files(create_upload("background.png", data) if isinstance(data, bytes) else data)

    def enter_key(self, key):
        self.page.get_by_label("API key", exact=True).fill(key)
        self.page.keyboard.press("Enter")

    def download_result(self):
        with self.page.expect_download() as started:
            self.get_button("Download").click()
        return started.value

    def record_requests(self, method):
        requests = []
        self.page.on("request", lambda request: request.method == method and requests.append(request.url))
        return requests

    def wait_until(self, condition):
        """Playwright dispatches events only during its own calls."""
        return wait_until(lambda: self.page.wait_for_timeout(50) or condition(), 60)

    def read_pixels(self, pane="after"):
        """A pane's image as RGBA, or None if it shows none."""
        png = self.page.locator(f"#{pane}").evaluate(_READ_PIXELS)
        return png and decode(base64.b64decode(png), "RGBA")

    def wait_for_image(self, is_expected=lambda image: True, pane="after"):
        def read_expected_image():
            image = self.read_pixels(pane)
            return image is not None and is_expected(image) and [image]

        return self.wait_until(read_expected_image)[0]

    def shows_no_result(self):
        return self.read_pixels() is None and self.get_button("Download").is_disabled()


def create_upload(name, data):
    return {"name": name, "mimeType": "image/png", "buffer": data}
