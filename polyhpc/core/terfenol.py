"""Which names of a phase mean Terfenol-D, and so need no `--material`."""

import re

# Its structure, and what databases add to a formula.
_ASIDES = re.compile(
    r"laves|c15|mgcu2|cu2mg|fd-?3m|\(227\)|mp-\d+|icsd[\W_]*\d*|\.cif$|cubic|phase|type|alloy"
)
_SYMBOLS = {"terbium": "tb", "dysprosium": "dy", "iron": "fe"}
_AMOUNT = r"(\d*\.?\d+|)"
_ELEMENT = re.compile(rf"(tb|dy|fe){_AMOUNT}")
# It is sold as Tb0.27–0.32 Dy0.73–0.68 Fe1.9–2.
_TERBIUM_SHARE, _IRON_PER_RARE_EARTH = (0.25, 0.35), (1.8, 2.1)


def is_terfenol(substance: str) -> bool:
    """True of its name, and of a formula such as `Tb0.3Dy0.7Fe1.95`, `(Tb,Dy)Fe2` or `Tb-Dy-Fe`.

    Other Laves phases, TbFe2 and DyFe2 among them, have other constants.
    """
    said = substance.casefold()
    if "terfenol" in said:
        return True
    for word, symbol in _SYMBOLS.items():
        said = said.replace(word, symbol)
    said = re.sub(r"(?<=\d),(?=\d)", ".", _ASIDES.sub(" ", said))
    said = re.sub(r"\(?1[-−]x\)?|x|[\s_]", "", said)
    # A bracket's own amount, as in (Tb,Dy)2Fe17, is that of both rare earths.
    bracket = re.search(rf"\){_AMOUNT}", said)
    said = re.sub(rf"\){_AMOUNT}", " ", said)
    elements = _ELEMENT.findall(said)
    if sorted(symbol for symbol, _ in elements) != ["dy", "fe", "tb"]:
        return False
    if re.search(r"\w", _ELEMENT.sub("", said)):
        return False
    tb, dy, fe = (float(dict(elements)[symbol] or 0) for symbol in ("tb", "dy", "fe"))
    rare_earth = (tb + dy or 1) * float((bracket and bracket[1]) or 1)
    has_its_share = not tb + dy or _TERBIUM_SHARE[0] <= tb / (tb + dy) <= _TERBIUM_SHARE[1]
    has_its_iron = _IRON_PER_RARE_EARTH[0] <= fe / rare_earth <= _IRON_PER_RARE_EARTH[1]
    return has_its_share and (has_its_iron or not fe)
