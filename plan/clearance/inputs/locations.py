"""Where a source in the resource is: on the hub, on a claim, in an image, or somewhere that the engine reads itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote

from clearance.spec import AdapterSpec, Spec

MODEL_MOUNT = "/mnt/models"
DRAFT_MOUNT = "/mnt/draft"
ADAPTER_MOUNT = "/mnt/adapters/{}"
MODELCAR_FOLDER = "models"  # where KServe's images keep the files

_ID = r"(?:\w[-.\w]{0,95}/)?\w[-.\w]{0,95}"
_HUB_ID = re.compile(_ID, re.ASCII)
# After the hub's own @, a slash starts a path in the repository, except in a reference such as refs/pr/1.
_HUB = re.compile(rf"(?:models/(?=[^:@]+/[^/]))?({_ID})(?::([^\s:@]+?)|@(refs/[^\s:@]+?|[^\s:@/]+))?/?", re.ASCII)
_GGUF = re.compile(r".*gguf.*:([A-Z]{1,8}-)?([IT]?Q\d|B?F16|F32|MXFP4)\w*", re.IGNORECASE)
_CLAIM = re.compile(r"([a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?)(/.*)?")
_PART = r"[a-z0-9](?:[-_.a-z0-9]{0,254}[a-z0-9])?"
_IMAGE = re.compile(
    rf"((?:[-.a-zA-Z0-9]+(?::\d+)?/)?{_PART}(?:/{_PART})*(?::\w[-.\w]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?)(?://(.*))?",
    re.ASCII,
)
_FORMS = {
    "hf": ("no model on the hub", "write hf://ORG/NAME or hf://ORG/NAME:REVISION"),
    "pvc": ("no path on a claim", "write pvc://CLAIM/PATH"),
    "oci": ("no image", "write oci://REGISTRY/NAME:TAG, with the name in lower case"),
}


@dataclass(frozen=True, kw_only=True)
class Location:
    field: str
    path: str  # what the engine is told to load
    revision: str | None = None  # on the hub
    mount: str | None = None  # the folder in the pod for one of the next three
    claim: str | None = None
    image: str | None = None
    repository: str | None = None  # that an init container downloads, since the engine would take no revision for it
    fault: tuple[str, str] | None = None  # a message and a fix


def of_model(spec: Spec) -> Location:
    return locate(spec.model.source, "spec.model.source", MODEL_MOUNT)


def of_draft(spec: Spec) -> Location | None:
    source = spec.speculative and spec.speculative.model
    return locate(source, "spec.speculative.model", DRAFT_MOUNT) if source else None


def of_adapters(spec: Spec) -> list[Location]:
    return [_of_adapter(adapter, index) for index, adapter in enumerate(spec.adapters)]


def of_all(spec: Spec) -> Iterator[Location]:
    return filter(None, (of_model(spec), of_draft(spec), *of_adapters(spec)))


def locate(source: str, field: str, mount: str) -> Location:
    written, colon, rest = source.partition(":")
    scheme, address = written.lower(), rest[2:].rstrip() if rest.startswith("//") else ""
    if not colon or scheme not in _FORMS:
        return Location(field=field, path=source)
    if ".." not in address.split("/"):
        if scheme == "hf" and (match := _HUB.fullmatch(address)):
            if _GGUF.fullmatch(address):  # vLLM's own way to choose one of a repository's files
                return Location(field=field, path=address)
            return Location(field=field, path=match[1], revision=match[2] or (match[3] and unquote(match[3])))
        if scheme == "pvc" and (match := _CLAIM.fullmatch(address)):
            return Location(field=field, path=mount + (match[2] or ""), mount=mount, claim=match[1])
        if scheme == "oci" and (match := _IMAGE.fullmatch(address)):
            folder = MODELCAR_FOLDER if match[2] is None else match[2]
            return Location(field=field, path=f"{mount}/{folder}".rstrip("/"), mount=mount, image=match[1])
    what, fix = _FORMS[scheme]
    return Location(field=field, path=mount, fault=(f"{source} is {what}", fix))


def _of_adapter(adapter: AdapterSpec, index: int) -> Location:
    field, mount = f"spec.adapters[{index}]", ADAPTER_MOUNT.format(index)
    found = locate(adapter.source, f"{field}.source", mount)
    if found.fault:
        return found
    if found.path.startswith("/"):
        fault = f"{adapter.source} is not on the hub, so it has no revisions", "remove the revision"
        return replace(found, field=f"{field}.revision", fault=fault) if adapter.revision else found
    if not _HUB_ID.fullmatch(found.path):
        fix = "write a hub id, hf://, pvc://, oci:// or an absolute path"
        return replace(found, path=mount, fault=(f"an adapter cannot be loaded from {adapter.source}", fix))
    if adapter.revision and found.revision not in (None, adapter.revision):
        fault = f"the revision is {adapter.revision}, but the source gives {found.revision}", "remove one of them"
        return replace(found, field=f"{field}.revision", fault=fault)
    revision = adapter.revision or found.revision
    return replace(found, path=mount, mount=mount, repository=found.path, revision=revision) if revision else found
