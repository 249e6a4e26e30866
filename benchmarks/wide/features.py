"""Each feature as a change to the plain case: a JPEG, a full-size PNG mask and a JPEG background of the same size."""

from dataclasses import dataclass, field

NAVY = "#000080"


@dataclass(frozen=True)
class Feature:
    image: tuple = ("image", "jpeg")
    mask: tuple | None = ("mask", "png")
    background: tuple | None = ("scene", "jpeg")
    overlay: tuple | None = None
    format: str = "jpeg"
    options: dict = field(default_factory=dict)

    def files(self, material, index):
        each = {
            name: material.file(*kind, index) for name, kind in (("image", self.image), ("mask", self.mask)) if kind
        }
        return each | self.fixed_files(material)

    def fixed_files(self, material):
        return {
            name: material.file(*kind)
            for name, kind in (("background", self.background), ("overlay", self.overlay))
            if kind
        }


def fill_in_options(options, size, **values):
    """Replaces the placeholders that depend on the frame's size."""
    x, y, width, height = (side // 8 * share for share in (2, 4) for side in size)
    values |= {"roi": f"{x},{y},{width},{height}", "square": f"{size[1] // 6 * 4}x{size[1] // 6 * 4}"}
    values |= {"larger": f"{size[0] // 8 * 10}x{size[1] // 8 * 10}"}
    return {name: value.format(**values) for name, value in options.items()}


def create_layout_feature(**options):
    return Feature(("lemur", "jpeg"), ("lemur mask", "png"), None, options=options | {"color": NAVY})


FEATURES = {
    "jpeg": Feature(),
    "png": Feature(image=("image", "png"), format="png"),
    "webp": Feature(image=("image", "webp"), format="webp"),
    "heic": Feature(image=("image", "heif")),
    "avif": Feature(image=("image", "avif")),
    "jpeg mask": Feature(mask=("mask", "jpeg")),
    "256x256 mask": Feature(mask=("small mask", "png")),
    "own alpha": Feature(image=("cut-out", "png"), mask=None),
    "fitted background": Feature(background=("photo", "jpeg")),
    "color": Feature(background=None, options={"color": NAVY}),
    "blur": Feature(background=None, options={"blur": "15"}),
    "feather": Feature(options={"feather": "5"}),
    "threshold": Feature(options={"threshold": "0.5"}),
    "roi": Feature(options={"roi": "{roi}"}),
    "overlay": Feature(overlay=("logo", "png")),
    "transparent png": Feature(background=None, format="png"),
    "transparent webp": Feature(background=None, format="webp"),
    "matte": Feature(mask=("small mask", "png"), background=None, format="png", options={"result": "matte"}),
    "chroma": Feature(image=("green screen", "jpeg"), mask=None, options={"matte": "chroma"}),
    "person fast": Feature(mask=None, options={"matte": "person", "model": "fast"}),
    "person best": Feature(mask=None, options={"matte": "person", "model": "best"}),
    "object": Feature(image=("lemur", "jpeg"), mask=None, options={"matte": "object"}),
    "dilate": Feature(("lemur", "jpeg"), ("lemur mask", "png"), options={"dilate": "3"}),
    "crop, margin": create_layout_feature(crop="true", margin="16"),
    "canvas_size": create_layout_feature(canvas_size="{larger}"),
    "scale, position": create_layout_feature(scale="0.4", position="bottom-right"),
    "shadow": create_layout_feature(shadow="0.4"),
    "product photo": create_layout_feature(crop="true", canvas_size="{square}", scale="0.8", shadow="0.4"),
}
