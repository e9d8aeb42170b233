"""Fetches official COCO."""

import http.client
import shutil
import urllib.request
import zipfile
from pathlib import Path

from tqdm.auto import tqdm

from ttig.errors import UserError

OFFICIAL_SITE = "http://images.cocodataset.org"  # The address that cocodataset.org links to.

_TIMEOUT_SECONDS = 60


def download(root: Path, year: str, site: str = OFFICIAL_SITE) -> None:
    """Adds whichever of the annotations, val and train are missing. A rerun continues a broken download."""
    archives = {
        f"annotations/annotations_trainval{year}.zip": [
            f"annotations/{task}_{split}{year}.json" for task in ("instances", "captions") for split in ("train", "val")
        ],
        f"zips/val{year}.zip": [f"val{year}"],
        f"zips/train{year}.zip": [f"train{year}"],
    }
    for address, contents in archives.items():
        if missing := [name for name in contents if not (root / name).exists()]:
            scratch = root / f".{Path(address).stem}.incomplete"
            scratch.mkdir(parents=True, exist_ok=True)
            _fetch(f"{site.rstrip('/')}/{address}", scratch / "archive.zip")
            try:
                with zipfile.ZipFile(scratch / "archive.zip") as archive:
                    for member in tqdm(archive.infolist(), "unpacking", unit=" files", disable=None):
                        archive.extract(member, scratch)
            except zipfile.BadZipFile as error:
                shutil.rmtree(scratch)
                raise UserError(f"{address} from {site} is damaged ({error}). Rerun to fetch it again.") from error
            for name in missing:
                (root / name).parent.mkdir(exist_ok=True)
                (scratch / name).rename(root / name)
            shutil.rmtree(scratch)


def _fetch(url: str, path: Path) -> None:
    have = path.stat().st_size if path.exists() else 0
    try:
        request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
            with (
                path.open("ab" if resumed else "wb") as file,
                tqdm.wrapattr(file, "write", response.length, desc=url.rsplit("/", 1)[-1], disable=None) as counted,
            ):
                shutil.copyfileobj(response, counted, 1 << 20)
            if response.length:
                raise http.client.HTTPException(f"the connection closed with {response.length:,} bytes to go")
    except (OSError, ValueError, http.client.HTTPException) as error:
        complete = getattr(error, "code", None) == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if not complete:
            raise UserError(f"Cannot download {url}: {error}. Rerun to continue from where it stopped.") from error
