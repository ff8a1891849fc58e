import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
import rasterio
from helpers import get_small_frames, measure_gap_px, run_detect
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp

from railpath import InputError
from railpath.io.sources.frame_source import resolve_sources
from railpath.io.sources.images import open_image, read_image, read_image_size, to_rgb

INVERSE_ORIENTATIONS = {2: 2, 3: 3, 4: 4, 5: 5, 6: 8, 7: 7, 8: 6, 1: 1}


def set_orientation(image, orientation):
    exif = image.getexif()
    exif[0x0112] = orientation
    return exif


@pytest.fixture
def assert_same_rails(detector, picture):
    expected_scene = detector("cab")(picture)

    def check_image(image):
        scene = detector("cab")(image)
        assert (scene.width, scene.height) == (expected_scene.width, expected_scene.height)
        assert measure_gap_px(scene.paths[0].left, expected_scene.paths[0].left) < 1.5

    return check_image


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(tmp_path, picture, assert_same_rails, orientation, suffix):
    upright, file = Image.fromarray(picture), tmp_path / f"turned{suffix}"
    set_orientation(upright, INVERSE_ORIENTATIONS[orientation])
    stored = Image.fromarray(np.asarray(ImageOps.exif_transpose(upright)))
    stored.save(file, exif=set_orientation(stored, orientation), quality=95) if suffix != ".tif" else stored.save(
        file, exif=set_orientation(stored, orientation)
    )
    assert read_image_size(file) == upright.size
    assert_same_rails(file)
    with Image.open(file) as opened:
        assert_same_rails(opened)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.JPG"), ("P", "a b.PNG"), ("RGBA", "путь.png"), ("LA", "轨道.png"), ("CMYK", "a.jpeg"), ("RGB", "a.bmp")],
)
def test_modes_and_names(tmp_path, picture, assert_same_rails, mode, name):
    image = Image.fromarray(picture)
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / name)
    assert_same_rails(tmp_path / name)


def test_heic(tmp_path, picture, assert_same_rails):
    pillow_heif.from_bytes("RGB", picture.shape[1::-1], picture.tobytes()).save(tmp_path / "phone.HEIC", quality=90)
    assert_same_rails(tmp_path / "phone.HEIC")


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_thermal_range_with_a_dead_pixel(tmp_path, picture, assert_same_rails, suffix):
    thermal = (7000 + picture.mean(axis=2) * 1200 / 255).astype(np.uint16)
    thermal[0, 0] = 0
    Image.fromarray(thermal).save(tmp_path / f"thermal{suffix}")
    assert_same_rails(tmp_path / f"thermal{suffix}")
    assert_same_rails(thermal)
    cv2.imwrite(str(tmp_path / f"colour{suffix}"), np.dstack([thermal] * 3))
    assert np.array_equal(to_rgb(tmp_path / f"colour{suffix}"), to_rgb(thermal))


def test_arrays(picture, assert_same_rails):
    read_only = picture.copy()
    read_only.flags.writeable = False
    gray, alpha = picture[..., 1], np.dstack([picture, picture[..., 0] * 0 + 255])
    for array in (
        gray,
        gray[..., None],
        alpha,
        picture / 255,
        picture.astype("f4"),
        read_only,
        np.asfortranarray(picture),
    ):
        assert_same_rails(array)


def test_a_100_megapixel_still(tmp_path, picture, detector):
    Image.fromarray(picture).resize((13_400, 7504), Image.Resampling.NEAREST).save(tmp_path / "large.jpg")
    scene = detector("cab")(tmp_path / "large.jpg").resized(800, 448)
    assert measure_gap_px(scene.paths[0].left, detector("cab")(picture).paths[0].left) < 1.5


def test_bad_input_names_its_cause(tmp_path, photo):
    data = photo.read_bytes()
    header = b"IHDR" + struct.pack(">II", 13_000, 13_000) + data[24:29]
    (tmp_path / "bomb.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    (tmp_path / "cut.png").write_bytes(data[:9000])
    (tmp_path / "text.jpg").write_text("no image")
    for invalid_input, message in [
        (tmp_path / "bomb.png", "bomb.png: larger than the limit"),
        (tmp_path / "cut.png", "cut.png: .*truncated"),
        (tmp_path / "text.jpg", "text.jpg: not an image"),
        (tmp_path / "gone.jpg", "gone.jpg: No such file"),
        (np.zeros((3, 40, 50)), "shape"),
        (np.zeros((0, 5, 3)), "shape"),
        (None, "NoneType"),
    ]:
        with pytest.raises(InputError, match=message):
            to_rgb(invalid_input)


def write_tiff(file, bands, meanings=None, descriptions=None, **options):
    count, height, width = bands.shape
    profile = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(file, "w", "GTiff", transform=rasterio.Affine.scale(2, -2), **profile, **options) as dataset:
        if meanings:
            dataset.colorinterp = [ColorInterp[meaning] for meaning in meanings]
        if descriptions:
            dataset.descriptions = descriptions
        dataset.write(bands)
    return file


def compute_mean_difference(file, image):
    [frame] = resolve_sources(file)[0].read_frames()
    assert frame.size == image.shape[1::-1]
    return abs(frame.pixels.astype(int) - image).mean()


@pytest.mark.parametrize(
    ("order", "kind", "options"),
    [
        ([0, 1, 2], "u2", {"interleave": "band", "photometric": "rgb", "compress": "deflate"}),
        ([0, 1, 2], "u1", {"interleave": "band"}),
        ([0, 1, 2], "u1", {"interleave": "band", "photometric": "minisblack", "compress": "lzw"}),
        ([0, 1, 2], "u2", {"photometric": "rgb", "compress": "zstd"}),
        ([0, 1, 2], "u2", {}),
        ([0, 1, 2], "f4", {"photometric": "rgb"}),
        ([0, 1, 2], "f8", {"compress": "lerc"}),
        ([0, 1, 2], "u1", {"compress": "webp", "webp_lossless": True}),
        ([0, 1, 2], "u1", {"compress": "zstd", "bigtiff": "yes"}),
        ([0, 1, 2, 0], "u1", {"photometric": "minisblack"}),
        ([0, 1, 2, 0], "u2", {"photometric": "rgb"}),
        ([2, 1, 0, 0, 0], "u2", {"meanings": ["blue", "green", "red", "undefined", "undefined"]}),
        ([2, 1, 0, 0, 0], "f4", {"descriptions": ["Blue", "Green", "Red", "NIR", "RedEdge"]}),
    ],
)
def test_tiff_bands_and_layouts(tmp_path, picture, order, kind, options):
    values = picture if kind == "u1" else picture.astype(kind) * 16 if kind == "u2" else (picture / 255).astype(kind)
    file = write_tiff(tmp_path / "a.tif", np.moveaxis(values[..., order], -1, 0), **options)
    assert compute_mean_difference(file, to_rgb(values)) < 0.1


@pytest.mark.parametrize(("fill", "declared"), [(-10_000, True), (500, True), (-9999, False), (np.nan, False)])
@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_missing_data_does_not_set_the_brightness(tmp_path, picture, fill, declared, kind):
    values = (picture[..., 1] / 255).astype(kind)
    values[:, :100] = fill
    expected = np.dstack([picture[..., 1]] * 3)
    expected[:, :100] = 0
    assert (
        compute_mean_difference(
            write_tiff(tmp_path / "a.tif", values[None], nodata=fill if declared else None), expected
        )
        == 0
    )


@pytest.mark.parametrize(("kind", "fill"), [("u2", 0), ("u2", 65_535), ("f4", 3.4e38)])
def test_undeclared_nodata_does_not_set_the_brightness(tmp_path, picture, kind, fill):
    thermal = picture[..., 1].astype(kind) + 29_000
    filled = np.hstack([thermal, np.full_like(thermal, fill)])
    displayed = to_rgb(write_tiff(tmp_path / "a.tif", filled[None]))
    assert abs(displayed[:, : thermal.shape[1]].astype(int) - to_rgb(thermal)).mean() < 2


def test_outliers_do_not_darken_reflectances(picture):
    reflectances = picture / 255
    reflectances[0, :2] = [[3], [4]]
    assert np.array_equal(to_rgb(reflectances)[1:], picture[1:])


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_a_thumbnail_before_the_image_is_skipped(tmp_path, picture, kind):
    bands = np.moveaxis(picture, -1, 0).astype(kind)
    file = write_tiff(tmp_path / "a.tif", bands[:, ::8, ::8], photometric="rgb", nodata=7)
    write_tiff(file, bands, photometric="rgb", append_subdataset="yes")
    # Replace the first image's nodata tag by NewSubfileType, with the reduced-resolution bit set.
    data = bytearray(file.read_bytes())
    offset = data.index(struct.pack("<HH", 42113, 2))
    data[offset : offset + 12] = struct.pack("<HHII", 254, 4, 1, 1)
    file.write_bytes(data)
    assert compute_mean_difference(file, picture) == 0


def test_a_heic_thumbnail_is_never_decoded(tmp_path, picture):
    pillow_heif.from_pillow(Image.fromarray(picture)).save(tmp_path / "a.heic", thumbnails=[200])
    assert read_image(tmp_path / "a.heic", (100, 56)).shape == picture.shape


def test_every_image_of_a_heic_burst_is_read(tmp_path, ride):
    [image] = get_small_frames(ride, 1)
    burst = pillow_heif.from_pillow(Image.fromarray(image))
    burst.add_from_pillow(Image.fromarray(image // 2))
    burst.save(tmp_path / "a.heic", quality=90)
    brightness = [frame.pixels.mean() for frame in resolve_sources(tmp_path / "a.heic")[0].read_frames()]
    assert brightness == pytest.approx([image.mean(), image.mean() / 2], abs=2)


def test_without_the_map_extra_only_survey_tiffs_are_rejected(monkeypatch, tmp_path, picture):
    bands = np.moveaxis(picture, -1, 0)
    ordinary = write_tiff(tmp_path / "ordinary.tif", bands, interleave="band", compress="lzw", nodata=0)
    survey = write_tiff(tmp_path / "survey.tif", bands.astype("f4"))
    monkeypatch.setattr("railpath.errors.find_spec", lambda _: None)
    assert compute_mean_difference(ordinary, picture) == 0
    with pytest.raises(InputError, match="needs the map extra"):
        to_rgb(survey)


def test_overviews_and_masks_are_no_pages(tmp_path, picture):
    file = write_tiff(tmp_path / "a.tif", np.moveaxis(picture, -1, 0))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(file, "r+") as dataset:
        dataset.write_mask(True)
        dataset.build_overviews([2, 4])
    assert compute_mean_difference(file, picture) == 0


def test_a_damaged_tiff_names_its_cause(tmp_path, picture):
    file = write_tiff(tmp_path / "a.tif", np.moveaxis(picture, -1, 0).astype("f4"))
    for length in (100_000, 20):
        file.write_bytes(file.read_bytes()[:length])
        with pytest.raises(InputError, match="damaged or cut off"):
            to_rgb(file)


@pytest.mark.parametrize("name", ["a.tif", "deep.tif", "a.png", "a.webp", "a.gif"])
def test_every_page_and_frame_is_read_and_drawn(tmp_path, ride, records, detector, name):
    images = [image // (index + 1) for index, image in enumerate(get_small_frames(ride, 3))]
    file = tmp_path / name
    if name == "deep.tif":
        cv2.imwritemulti(str(file), [image[..., ::-1].astype("u2") for image in images])
    else:
        first, *others = map(Image.fromarray, images)
        first.save(file, save_all=True, append_images=others, duration=40, lossless=True)
    for frame, image in zip(resolve_sources(file)[0].read_frames(), images, strict=True):
        assert abs(frame.pixels.astype(int) - image).mean() < 3
    assert run_detect(file, "--json", tmp_path / "a.jsonl", "--draw", tmp_path / "drawn") == 0
    times = [None] * 3 if file.suffix == ".tif" else [0, 0.04, 0.08]
    assert [(record["frame"], record["time"]) for record in records(tmp_path / "a.jsonl")] == list(enumerate(times))
    assert len(list(resolve_sources(tmp_path / "drawn")[0].read_frames())) == 3
    with pytest.raises(InputError, match="holds 3 images"):
        detector("cab")(file)


def test_a_truncated_tiff_keeps_its_complete_pages(tmp_path, ride):
    first, *others = map(Image.fromarray, get_small_frames(ride, 3))
    file = tmp_path / "a.tif"
    first.save(file, save_all=True, append_images=others, compression="tiff_lzw")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    frames = resolve_sources(file)[0].read_frames()
    assert np.array_equal(next(frames).pixels, first)
    with pytest.raises(InputError, match="cut off at page 2"):
        next(frames)


def test_a_photos_preview_is_no_page(tmp_path, picture):
    image = Image.fromarray(picture)
    image.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.reduce(4)], quality=95)
    assert compute_mean_difference(tmp_path / "a.jpg", picture) < 3


def test_one_decode_does_not_block_another(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "a.jpg")
    with ThreadPoolExecutor(1) as thread, open_image(tmp_path / "a.jpg"):
        assert thread.submit(to_rgb, tmp_path / "a.jpg").result(timeout=60).shape == picture.shape
