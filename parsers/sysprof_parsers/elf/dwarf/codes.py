"""The numbers of the DWARF standard that finding lines and inlined functions needs.

LLVM's BinaryFormat/Dwarf.def lists them, and those of the other files here, with the version that brought each.
"""

import numpy as np

from sysprof_parsers.machine_code.decorators import helper

TAG_CLASS, TAG_STRUCTURE, TAG_UNION, TAG_INLINED, TAG_SUBPROGRAM, TAG_NAMESPACE = 0x02, 0x13, 0x17, 0x1D, 0x2E, 0x39

AT_NAME, AT_LINE_TABLE, AT_LOW_PC, AT_HIGH_PC, AT_LANGUAGE, AT_FOLDER = 0x03, 0x10, 0x11, 0x12, 0x13, 0x1B
AT_ORIGIN, AT_SPECIFICATION, AT_RANGES, AT_CALL_FILE, AT_CALL_LINE = 0x31, 0x47, 0x55, 0x58, 0x59
AT_LINKAGE_NAME, AT_STRINGS_BASE, AT_ADDRESSES_BASE, AT_RANGES_BASE = 0x6E, 0x72, 0x73, 0x74
AT_SPLIT_FILE, AT_OLD_LINKAGE_NAME, AT_OLD_SPLIT_FILE = 0x76, 0x2007, 0x2130

CPLUSPLUS_LANGUAGES = (0x04, 0x11, 0x19, 0x1A, 0x21, 0x2A, 0x2B, 0x3A)

_GNU_FORMS, GNU_FORMS_AT, FORM_COUNT = 0x1F00, 0x30, 0x60
"""GNU's forms are renumbered to follow the standard ones."""
FORM_ADDRESS, FORM_STRING, FORM_STRING_OFFSET, FORM_SECTION_REFERENCE, FORM_INDIRECT = 0x01, 0x08, 0x0E, 0x10, 0x16
FORM_LINE_STRING, FORM_IMPLICIT, FORM_RANGES_INDEX = 0x1F, 0x21, 0x23
FORMS_UNIT_REFERENCE = (0x11, 0x12, 0x13, 0x14, 0x15)
FORMS_ADDRESS_INDEX = (0x1B, 0x29, 0x2A, 0x2B, 0x2C, GNU_FORMS_AT + 0x01)
FORMS_STRING_INDEX = (0x1A, 0x25, 0x26, 0x27, 0x28, GNU_FORMS_AT + 0x02)
FORMS_SUPPLEMENT_REFERENCE = (0x1C, 0x24, GNU_FORMS_AT + 0x20)
FORMS_SUPPLEMENT_STRING = (0x1D, GNU_FORMS_AT + 0x21)

# In place of a size in bytes.
UNKNOWN, UNSIGNED, SIGNED, ADDRESS, OFFSET, REFERENCE, TEXT, BLOCK, BLOCK_1, BLOCK_2, BLOCK_4 = range(-1, -12, -1)

_FORMS_BY_SIZE = {
    0: (0x19, FORM_IMPLICIT),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
    UNSIGNED: (0x0F, 0x15, 0x1A, 0x1B, 0x22, FORM_RANGES_INDEX, GNU_FORMS_AT + 0x01, GNU_FORMS_AT + 0x02),
    SIGNED: (0x0D,),
    ADDRESS: (FORM_ADDRESS,),
    OFFSET: (FORM_STRING_OFFSET, 0x17, FORM_LINE_STRING, GNU_FORMS_AT + 0x20, *FORMS_SUPPLEMENT_STRING),
    REFERENCE: (FORM_SECTION_REFERENCE,),
    TEXT: (FORM_STRING,),
    BLOCK: (0x09, 0x18),
    BLOCK_1: (0x0A,),
    BLOCK_2: (0x03,),
    BLOCK_4: (0x04,),
}
FORM_SIZES = np.full(FORM_COUNT, UNKNOWN, np.int64)
for _size, _forms in _FORMS_BY_SIZE.items():
    FORM_SIZES[list(_forms)] = _size


@helper
def form_of(number: int) -> int:
    """The row of FORM_SIZES for a form's number in a file."""
    form = number - _GNU_FORMS + GNU_FORMS_AT if number >= _GNU_FORMS else number
    return form if 0 <= form < FORM_COUNT else 0
