"""An installed package, put together from the files of its metadata."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuobj.model.paths import NestedPath
from gpuobj.packages.names import PackageName
from gpuobj.packages.notes import CONDA, Claim, PackageNote


@dataclass(eq=False)
class Distribution:
    package: PackageName
    metadata: NestedPath
    """One of the files that it is known from."""
    is_conda: bool
    """Known from conda's own record, so that its name and its needs are in conda's terms."""
    requires: list[str] = field(default_factory=list)
    libraries: list[Claim] = field(default_factory=list)
    installer: str | None = None
    build: str = ""
    is_direct: bool = False

    @property
    def name(self) -> str:
        """As its installer takes it."""
        return self.package.name if self.is_conda else self.package.canonical

    @property
    def root(self) -> NestedPath:
        return self.metadata.folder.folder

    def path_of(self, claim: Claim) -> NestedPath:
        return self.metadata.beside(f"../{claim.path}")


def distributions(notes: Iterable[tuple[NestedPath, PackageNote]]) -> list[Distribution]:
    found: dict[tuple[NestedPath, PackageName], Distribution] = {}
    for path, note in notes:
        if note.package is None:
            continue
        new = Distribution(note.package, path, is_conda=note.build is not None)
        each = found.setdefault((path.folder, note.package), new)
        each.requires += note.requires
        each.libraries += note.libraries
        each.installer = each.installer or note.installer
        each.build = each.build or note.build or ""
        each.is_direct |= note.is_direct
    for each in found.values():
        # conda's builders change the files after pip has listed them.
        if each.installer == CONDA and not each.is_conda:
            each.libraries, each.requires = [], []
    return list(found.values())
