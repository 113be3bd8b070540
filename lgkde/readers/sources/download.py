"""`tu:NAME`: a set of the TUDataset collection, downloaded once and kept in the user's cache."""

import logging
import os
import re
import zipfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from lgkde.errors import InputError
from lgkde.readers import limits
from lgkde.whole_files import whole_file

TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets"

log = logging.getLogger(__name__)


def tu_archive(name: str) -> Path:
    """Return the set's zip file. LGKDE_TU_URL names a mirror, and LGKDE_CACHE another cache folder."""
    if not re.fullmatch(r"\w[\w.+-]*", name, re.ASCII):
        raise InputError(f"tu:{name} is not the name of a TUDataset set, such as tu:MUTAG")
    cache = os.environ.get("LGKDE_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lgkde")
    path = Path(cache, "tu", f"{name}.zip")
    if path.is_file():
        return path
    url = f"{os.environ.get('LGKDE_TU_URL', TU_URL).rstrip('/')}/{name}.zip"
    log.info("Downloading %s to %s", url, path)
    try:
        with urlopen(url, timeout=30) as response, whole_file(path) as partial:
            with partial.open("wb") as out:
                while block := response.read(limits.MIB):
                    out.write(block)
                    limits.check(out.tell(), limits.DOWNLOAD, url, "bytes")
            if not zipfile.is_zipfile(partial):
                raise InputError(f"{url} did not give a whole zip file")
    except (OSError, HTTPException) as error:
        raise InputError(f"could not download {url}: {error}. Check the name, or put the zip file at {path}") from error
    return path
