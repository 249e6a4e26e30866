from mattestream.compositing.backgrounds import Canvas, ImageBackground
from mattestream.compositing.cache import ContentKey, FrameCache
from mattestream.frame import RGB, Frame
from mattestream.media.limits import DecodeLimits
from tests.images import RED, create_solid, encode
from tests.matting.sources import get_engine


def test_files_that_differ_in_one_byte_never_share_an_entry():
    cache, first, second = FrameCache(1 << 20), Frame((create_solid(RED),)), Frame((create_solid(RED),))
    data, other = bytes(10_000), b"\0\1" + bytes(9_998)
    assert hash(ContentKey(data)) == hash(ContentKey(other))
    assert cache.get_frame(ContentKey(data), "variant", lambda: first).planes[0] is first.planes[0]
    assert cache.get_frame(ContentKey(other), "variant", lambda: second).planes[0] is second.planes[0]
    assert cache.get_frame(ContentKey(bytes(10_000)), "variant", lambda: second).planes[0] is first.planes[0]


def test_least_recently_used_entry_is_evicted():
    cache, made = FrameCache(30_000), []
    for name in (b"a", b"b", b"a", b"c", b"a", b"b"):
        cache.get_frame(ContentKey(name), None, lambda name=name: made.append(name) or Frame((create_solid(RED),)))
    assert made == [b"a", b"b", b"c", b"b"]


def test_cropped_entry_does_not_retain_the_whole_image():
    image = ImageBackground(
        encode(create_solid(RED, (64, 1000))), FrameCache(1 << 20), DecodeLimits("background", 10**6)
    )
    (plane,) = image.get_layer(get_engine().cpu, Canvas((64, 40), RGB, "cover", 1)).frame.planes
    assert (plane.shape, plane.base) == ((40, 64, 3), None)
