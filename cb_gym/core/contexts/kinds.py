"""The type of context that a `Spec`'s settings describe."""

from typing import Any

from .candidate_contexts import CandidateContexts
from .context_type import Centred, ContextType
from .observed_contexts import ObservedContexts
from .sparse_contexts import SparseContexts


def context_type_of(spec: Any) -> ContextType:
    terms = spec.bounds, spec.scaling, spec.raw, spec.encoder
    if (layout := spec.candidates) is not None:
        return CandidateContexts((spec.n_arms, layout.width), *terms, layout, spec.as_features)
    if spec.projection is not None:
        return SparseContexts((spec.projection.width,), *terms, spec.projection, None)
    if spec.sparse:
        return SparseContexts(spec.context_shape, *terms, None, spec.dense_part)
    is_old = getattr(spec.encoder, "guessed", False) and not spec.raw
    if is_old and spec.quantiles is not None and spec.scaling is not None:
        if len(columns := Centred.columns(spec.quantiles, spec.scaling)):
            return Centred(spec.context_shape, *terms, columns)
    elif spec.space is not None:
        return ObservedContexts(spec.context_shape, *terms, spec.space)
    return ContextType(spec.context_shape, *terms)
