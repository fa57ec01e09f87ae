"""The words with which photos' names tell a side, in the main languages of trade."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_

SIDE = "side"  # One of left and right, without saying which.
LEAST_AFFIX = 3  # Bytes of UTF-8: the shortest part of a product's name that a side's word may be joined to.
_WORDS = {
    "front": "front frontal vorn vorne vorder face avant devant frente delante delantera delantero fronte frontale "
    "davanti anteriore dianteira voor przod przodu спереди перед 正 前 表 おもて 앞 정면 전면",
    "back": "back rear behind reverse hinten hinter ruck rueck dos arriere derriere verso atras detras trasera trasero "
    "posterior reverso dorso retro dietro posteriore tras traseira costas achter tyl tylu "
    "сзади зад 背 后 後 裏 うら 뒤 뒷 후면",
    "left": "left links linke linker gauche izquierda izquierdo sinistra sinistro esquerda esquerdo lewo lewa lewy "
    "слева лево 左 왼 좌",
    "right": "right rechts rechte rechter droite droit derecha derecho destra destro direita direito prawo prawa prawy "
    "справа право 右 오른 우",
    "top": "top above overhead oben ober draufsicht dessus haut arriba superior sopra superiore topo cima boven gora "
    "сверху верх 顶 頂 上 天 위 윗 상단",
    "bottom": "bottom below under underneath unten unter dessous bas abajo inferior sotto inferiore baixo fundo onder "
    "spod снизу низ 底 下 아래 밑 하단",
    SIDE: "side profile seite seiten seitlich cote profil lado lateral perfil lato laterale zij kant bok сбоку бок "
    "侧 側 横 옆 측",
    # Words that name no side but are often joined to one, as in "frontview".
    "": "view shot photo pic img image face ansicht bild foto vue vista aanzicht 面 图 圖 図 视 視 片 写真 면 쪽",
}


def _folded(text: str) -> str:
    """Without case or accents."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ł", "l"))
    return unicodedata.normalize("NFC", "".join(letter for letter in letters if not unicodedata.combining(letter)))


_MEANING = {_folded(word): meaning for meaning, words in reversed(_WORDS.items()) for word in words.split()}


def _any_of(*meanings: str) -> str:
    words = (word for word, meaning in _MEANING.items() if meaning in meanings)
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_WORD, _END, _FLANK = _any_of(*_WORDS), _any_of("front", "back"), _any_of("left", "right")
_RUN, _CORNER = re.compile(f"{_WORD}+"), re.compile(f"{_END} ?{_FLANK}|{_FLANK} ?{_END}")


def _tokens(name: str) -> list[str]:
    stem = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name.rpartition(".")[0] or name)
    return re.findall(r"[^\W\d_]+", _folded(stem))


def _meanings(token: str, stems: Sequence[str]) -> Iterator[str]:
    """The sides in a token that is all such words, but for a part of the product's name: "frontview", "milkfront"."""

    def in_every_name(rest: str) -> bool:
        return not rest or (len(rest.encode()) >= LEAST_AFFIX and all(rest in stem for stem in stems))

    for run in _RUN.finditer(token):
        if in_every_name(token[: run.start()]) and in_every_name(token[run.end() :]):
            yield from filter(None, map(_MEANING.get, re.findall(_WORD, run[0])))


def sides_named(names: Sequence[str]) -> list[list[str]]:
    """The sides in each of a product's file names. What every name has is the product's: "tank_top_front"."""
    tokens = [_tokens(name) for name in names]
    stems = [" ".join(its) for its in tokens]
    named = [[side for token in its for side in _meanings(token, stems)] for its in tokens]
    shared = reduce(and_, map(Counter, named))
    if any(len(its) != shared.total() for its in named):
        # "Side" is in every name of "Vorderseite" and "Seite", yet it is what tells the second.
        del shared[SIDE]
    # In "front", "front-left" and "front-right", the shared word is a side and not the product's name.
    corners = [bool(_CORNER.search(stem)) for stem in stems]
    if (
        len(names) > 1
        and any(corners)
        and all(corner or len(its) == 1 for corner, its in zip(corners, named, strict=True))
    ):
        return named
    return [[*(Counter(its) - shared)] for its in named]
