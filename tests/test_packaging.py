import tarfile
import zipfile
from pathlib import Path

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.helpers import some

ROOT = Path(__file__).parents[1]


def test_a_wheel_built_from_the_sdist_has_the_built_in_files(tmp_path):
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(tmp_path))
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (wheel,) = WheelBuilder(str(next((tmp_path / "source").iterdir()))).build(directory=str(tmp_path))
    wanted = {f"raysweep/{path.relative_to(ROOT)}" for path in some(ROOT.glob("configs/*/*"))}
    wanted |= {"raysweep/configs/spaces/demo.yaml", "raysweep/report/static/viewer.js", "raysweep/py.typed"}
    wanted |= {str(path.relative_to(ROOT)) for path in some(ROOT.glob("raysweep/**/*.py"))}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted <= set(archive.namelist())
