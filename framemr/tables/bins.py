"""The column type of ordered categories whose labels are intervals or periods, as `pd.cut` gives.

Arrow can neither compute on nor read back a dictionary of such labels. So each cell holds its
label's text, which is what a flat file should show, and the type holds the labels.
"""

import base64

import pyarrow as pa
import pyarrow.compute as pc

from framemr.tables.arrays import from_bytes, single_array, to_bytes


class Bins(pa.ExtensionType):
    def __init__(self, labels: pa.Array, texts: pa.Array) -> None:
        self.labels, self.texts = labels, texts
        super().__init__(pa.large_string(), "framemr.bins")

    def from_codes(self, codes: pa.Array) -> pa.Array:
        return self.wrap_array(self.texts.take(codes))

    def as_dictionary(self, array: pa.Array) -> pa.DictionaryArray:
        codes = pc.index_in(array.storage, self.texts)
        return pa.DictionaryArray.from_arrays(codes, self.labels, ordered=True)

    def __arrow_ext_serialize__(self) -> bytes:
        return base64.b64encode(to_bytes(pa.table({"labels": self.labels, "texts": self.texts})))

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Bins:
        return cls(*map(single_array, from_bytes(base64.b64decode(serialized)).columns))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bins) and self.labels.equals(other.labels)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.extension_name)

    def __str__(self) -> str:
        return f"bins[{' < '.join(self.texts[:5].to_pylist())}{' ...' * (len(self.texts) > 5)}]"


pa.register_extension_type(Bins(pa.array([]), pa.array([], pa.large_string())))
