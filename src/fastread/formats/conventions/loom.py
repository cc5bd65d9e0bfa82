"""Loom: a matrix of genes by cells, with what names them in ``row_attrs`` and ``col_attrs``."""

import posixpath
from functools import cache, partial

from fastread.formats.container import Container, decoded_labels
from fastread.sources.variable import GENES, Axis, Labels

# The specification fixes no names. These are those of loompy, Seurat and AnnData, in lower case.
_GENES = (
    "gene",
    "var_names",
    "gene_names",
    "gene_name",
    "genename",
    "genes",
    "accession",
    "gene_ids",
)
_CELLS = "cellid", "obs_names", "cell_names", "cell_id", "barcode"


def is_matrix(container: Container, name: str) -> bool:
    """Whether `name` is the main matrix or a layer."""
    is_named = name == "matrix" or posixpath.dirname(name) == "layers"
    return is_named and container.is_group("row_attrs") and len(container.shape(name)) == 2


def axes(container: Container, name: str) -> tuple[Axis, Axis]:
    genes = cache(partial(_labels, container, name, "row_attrs", 0, _GENES))
    cells = cache(partial(_labels, container, name, "col_attrs", 1, _CELLS))
    return Axis(GENES, genes, "required"), Axis("cells", cells)


def _labels(closed: Container, name: str, group: str, axis: int, usual: tuple[str, ...]) -> Labels:
    """The attribute with a usual name, or else the first that is text and tells them apart."""
    with closed.reopened() as container:
        children = container.children(group) if container.is_group(group) else []
        shape = (container.shape(name)[axis],)
        names = {child.lower(): f"{group}/{child}" for child in sorted(children)}
        for key in [*filter(names.__contains__, usual), *names]:
            if container.is_array(names[key]) and container.shape(names[key]) == shape:
                labels = decoded_labels(container.load(names[key]))
                if key in usual or (labels.dtype.kind == "U" and len(set(labels)) == len(labels)):
                    return labels
    return None
