import shutil
import zoneinfo
from pathlib import Path

SHOW_ZONE = ("shell", "--no-imports", "-c", "from django.conf import settings; print(settings.TIME_ZONE)")


def test_the_time_zone_is_found_in_a_zone_folder_of_any_name(home):
    source = next(file for folder in zoneinfo.TZPATH if (file := Path(folder, "Asia", "Shanghai")).exists())
    folder = home.path / "zoneinfo.default" / "Asia"
    folder.mkdir(parents=True)

    assert home.memem(*SHOW_ZONE, TZ=str(shutil.copy(source, folder))).stdout == "Asia/Shanghai\n"
