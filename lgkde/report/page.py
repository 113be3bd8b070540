"""Fill the templates. Every value is escaped, and a page may load nothing and run no script but its own."""

import base64
import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from lgkde.errors import listing
from lgkde.whole_files import whole_file

templates = Environment(
    loader=PackageLoader("lgkde.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {
    "n": "{:,.0f}".format,
    "g": "{:.4g}".format,
    "p": "{:.2g}".format,
    "percent": lambda share: f"{100 * share:.3g}%",
    "counted": lambda count, noun: f"{count:,.0f} {noun}{'' if count == 1 else 's'}",
    "listing": listing,
}


def render(template: str, **values: Any) -> str:
    return templates.get_template(template).render(values)


def scripted(script: str, *allowed: str) -> dict[str, Any]:
    """Return base.html's `script`, and the `policy` that lets a page run it and do no more than is `allowed`."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = ["default-src 'none'", "base-uri 'none'", "style-src 'unsafe-inline'", f"script-src 'sha256-{digest}'"]
    return {"script": Markup(script), "policy": "; ".join([*policy, "img-src data:", *allowed])}


def write_page(path: str | Path, template: str, **values: Any) -> None:
    """Write a page whole or not at all."""
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    page = render(template, **scripted(render("page.js")), written=written, **values)
    with whole_file(path) as partial:
        partial.write_bytes(page.encode(errors="replace"))
