"""What a competent user would write for each feature: once with OpenCV, and once with Pillow.

Each function takes files and options as our REST call does, and returns the unencoded image. Libraries are imported
where they are used, as a script for that one feature would.
"""

import io
from functools import cache

import numpy as np

QUALITY = 90
LAYOUT_OPTIONS = {"crop", "canvas_size", "scale", "shadow"}


class OpenCVBaseline:
    """Images are BGR arrays."""

    def __init__(self):
        global cv2
        import cv2

    def decode(self, data):
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        return cv2.cvtColor(np.asarray(PillowBaseline().decode(data)), cv2.COLOR_RGB2BGR) if image is None else image

    def fit_background(self, scene, image):
        (height, width), (scene_height, scene_width) = image.shape[:2], scene.shape[:2]
        if (height, width) == (scene_height, scene_width):
            return scene
        scale = min(scene_width / width, scene_height / height)
        x, y = round((scene_width - width * scale) / 2), round((scene_height - height * scale) / 2)
        crop = scene[y : scene_height - y, x : scene_width - x]
        return cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA if scale > 2 else cv2.INTER_LINEAR)

    def compose(self, image, mask, scene, overlay, options, predict=None):
        if options.get("matte") == "chroma":
            image, mask = self.apply_chroma_key(image)
        elif "matte" in options:
            mask = (predict or predict_matte)(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), options)
        elif mask is None:
            image, mask = cv2.cvtColor(image, cv2.COLOR_BGRA2BGR), cv2.extractChannel(image, 3)
        if mask.shape != image.shape[:2]:
            mask = cv2.resize(mask, image.shape[1::-1])
        if "dilate" in options:
            mask = cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(options["dilate"]) + 1,) * 2))
        if LAYOUT_OPTIONS & options.keys():
            return self.place_subject(image, mask, options)
        if "feather" in options:
            mask = cv2.GaussianBlur(mask, (0, 0), float(options["feather"]))
        if options.get("result") == "matte":
            return mask
        if "color" in options:
            scene = create_solid(image.shape, options["color"])
        elif "blur" in options:
            scene = cv2.GaussianBlur(image, (0, 0), float(options["blur"]))
        elif scene is None:
            return cv2.merge([cv2.copyTo(image, mask), mask])
        if "threshold" in options:
            return cv2.copyTo(image, cv2.compare(mask, 127, cv2.CMP_GT), scene.copy())
        if "roi" in options:
            x, y, width, height = map(int, options["roi"].split(","))
            box, image = np.s_[y : y + height, x : x + width], image.copy()
            image[box] = self.blend(image[box], scene[box], mask[box])
            return image
        result = self.blend(image, scene, mask)
        if overlay is not None:
            corner = result[: overlay.shape[0], : overlay.shape[1]]
            corner[...] = self.blend(cv2.cvtColor(overlay, cv2.COLOR_BGRA2BGR), corner, overlay[..., 3])
        return result

    def place_subject(self, image, mask, options):
        box = cv2.boundingRect(cv2.compare(mask, 3, cv2.CMP_GT)) if "crop" in options else None
        canvas_size, size, (x, y) = plan_layout(image.shape[1::-1], box, options)
        if box:
            image, mask = (array[box[1] : box[1] + box[3], box[0] : box[0] + box[2]] for array in (image, mask))
        if size != mask.shape[::-1]:
            method = cv2.INTER_AREA if size[0] < mask.shape[1] else cv2.INTER_CUBIC
            image, mask = (cv2.resize(array, size, interpolation=method) for array in (image, mask))
        canvas = create_solid((*canvas_size[::-1], 3), options["color"]).copy()
        if "shadow" in options:
            (offset, sigma), silhouette = get_shadow_geometry(size), np.zeros(canvas.shape[:2], np.uint8)
            visible = silhouette[y + offset : y + offset + size[1], x : x + size[0]]
            visible[...] = mask[: len(visible)]
            blurred = cv2.stackBlur(silhouette, (round(sigma * 2.4) * 2 + 1,) * 2)
            light = cv2.convertScaleAbs(blurred, alpha=-float(options["shadow"]), beta=255)
            canvas = cv2.multiply(canvas, cv2.merge([light] * 3), scale=1 / 255)
        region = canvas[y : y + size[1], x : x + size[0]]
        region[...] = self.blend(image, region, mask)
        return canvas

    def blend(self, image, scene, mask):
        weight = mask * np.float32(1 / 255)
        return cv2.blendLinear(image, scene, weight, 1 - weight)

    def apply_chroma_key(self, image):
        blue, green, red = cv2.split(image)
        others = cv2.max(blue, red)
        mask = cv2.addWeighted(cv2.subtract(green, others), -255 / 60, others, 0, 255 * 80 / 60)
        return cv2.merge([blue, cv2.min(green, others), red]), mask

    def encode(self, image, format, dpi=None):
        """OpenCV writes no density, so `dpi` is ignored."""
        # OpenCV's default for PNG makes files half as large again as Pillow's or ours.
        settings = {"jpeg": [cv2.IMWRITE_JPEG_QUALITY, QUALITY], "webp": [cv2.IMWRITE_WEBP_QUALITY, QUALITY]}
        return cv2.imencode(f".{format}", image, settings.get(format, [cv2.IMWRITE_PNG_COMPRESSION, 4]))[1].tobytes()

    def to_array(self, image):
        return image if image.ndim == 2 else image[..., [2, 1, 0, 3][: image.shape[2]]]


class PillowBaseline:
    def __init__(self):
        global Image, ImageFilter, ImageOps
        from PIL import Image, ImageFilter, ImageOps

    def decode(self, data):
        if data[8:12] == b"heic":
            import pillow_heif

            pillow_heif.register_heif_opener()
        image = Image.open(io.BytesIO(data))
        image.load()
        return image

    def fit_background(self, scene, image):
        return scene if scene.size == image.size else ImageOps.fit(scene, image.size, Image.Resampling.BILINEAR)

    def compose(self, image, mask, scene, overlay, options, predict=None):
        if options.get("matte") == "chroma":
            bgr, mask = OpenCVBaseline().apply_chroma_key(np.ascontiguousarray(np.asarray(image)[..., ::-1]))
            image, mask = Image.fromarray(bgr[..., ::-1]), Image.fromarray(mask)
        elif "matte" in options:
            mask = Image.fromarray((predict or predict_matte)(np.asarray(image), options))
        elif mask is None:
            image, mask = image.convert("RGB"), image.getchannel("A")
        if mask.size != image.size:
            mask = mask.resize(image.size, Image.Resampling.BILINEAR)
        if "threshold" in options:
            mask = mask.point(lambda level: 255 * (level > 127))
        if "dilate" in options:
            mask = mask.filter(ImageFilter.MaxFilter(2 * int(options["dilate"]) + 1))
        if LAYOUT_OPTIONS & options.keys():
            return self.place_subject(image, mask, options)
        if "feather" in options:
            mask = mask.filter(ImageFilter.GaussianBlur(float(options["feather"])))
        if options.get("result") == "matte":
            return mask
        if "color" in options:
            scene = Image.new("RGB", image.size, options["color"])
        elif "blur" in options:
            scene = image.filter(ImageFilter.GaussianBlur(float(options["blur"])))
        elif scene is None:
            result = Image.new("RGB", image.size)
            result.paste(image, mask=mask.point(lambda level: 255 * (level > 0)))
            result.putalpha(mask)
            return result
        if "roi" in options:
            x, y, width, height = map(int, options["roi"].split(","))
            box, result = (x, y, x + width, y + height), image.copy()
            result.paste(Image.composite(image.crop(box), scene.crop(box), mask.crop(box)), box)
            return result
        result = Image.composite(image, scene, mask)
        if overlay is not None:
            result.paste(overlay, mask=overlay)
        return result

    def place_subject(self, image, mask, options):
        corners = mask.point(lambda level: level > 3).getbbox() if "crop" in options else None
        box = corners and (*corners[:2], corners[2] - corners[0], corners[3] - corners[1])
        canvas_size, size, (x, y) = plan_layout(image.size, box, options)
        if corners:
            image, mask = image.crop(corners), mask.crop(corners)
        if size != image.size:
            image, mask = image.resize(size), mask.resize(size)
        canvas = Image.new("RGB", canvas_size, options["color"])
        if "shadow" in options:
            (offset, sigma), silhouette = get_shadow_geometry(size), Image.new("L", canvas_size)
            silhouette.paste(mask, (x, y + offset))
            blurred = silhouette.filter(ImageFilter.GaussianBlur(sigma))
            canvas.paste("black", mask=blurred.point(lambda level: round(level * float(options["shadow"]))))
        canvas.paste(image, (x, y), mask)
        return canvas

    def encode(self, image, format, dpi=None):
        image.save(file := io.BytesIO(), format, quality=QUALITY, **{"dpi": (int(dpi),) * 2} if dpi else {})
        return file.getvalue()

    def to_array(self, image):
        return np.asarray(image)


LIBRARIES = {"OpenCV": OpenCVBaseline, "Pillow": PillowBaseline}


@cache
def create_solid(shape, color):
    return np.full(shape, list(bytes.fromhex(color[1:]))[::-1], np.uint8)


def predict_matte(rgb, options):
    from .baseline_networks import predict_matte

    return predict_matte(rgb, options)


def plan_layout(frame_size, subject_box, options):
    """The canvas's size, and the subject's size and position on it."""
    margin, scale = int(options.get("margin", 0)), float(options.get("scale", 1))
    subject_size = subject_box[2:] if subject_box else frame_size
    padded_size = tuple(side + 2 * margin for side in subject_size)
    canvas_size = tuple(map(int, options["canvas_size"].split("x"))) if "canvas_size" in options else padded_size
    zoom = min(canvas_size[0] / padded_size[0], canvas_size[1] / padded_size[1]) * scale
    size, divisor = tuple(round(side * zoom) for side in subject_size), 1 if "position" in options else 2
    return canvas_size, size, tuple(round((canvas_size[axis] - size[axis]) / divisor) for axis in (0, 1))


def get_shadow_geometry(subject_size):
    """The offset and the sigma."""
    reference = (subject_size[0] * subject_size[1]) ** 0.5
    return round(0.025 * reference), 0.02 * reference


def decode_files(library, files):
    """The image, the mask, the fitted background and the overlay."""
    image, mask, scene, overlay = (
        library.decode(files[name]) if files.get(name) else None for name in ("image", "mask", "background", "overlay")
    )
    return image, mask, None if scene is None else library.fit_background(scene, image), overlay


def composite_files(library, files, options):
    return library.compose(*decode_files(library, files), options)
