"""Generated names, which look like Kubernetes' own and follow from the snapshot."""

import hashlib
from collections.abc import Callable

# Kubernetes' own alphabet for generated names. It has no vowels, so it spells no words.
_ALPHABET = b"bcdfghjklmnpqrstvwxz2456789"
_LETTERS = (_ALPHABET * 10)[:256]


def generated(prefix: str, seed: str, taken: Callable[[str], bool] = lambda _: False) -> str:
    """`prefix` and five characters that look random but follow from `seed`.

    Five characters collide often among 10,000 pods, so a name that is taken is drawn again.
    """
    draw = 0
    while True:
        digest = hashlib.blake2b(f"{seed}/{draw}".encode(errors="replace"), digest_size=5).digest()
        name = prefix + digest.translate(_LETTERS).decode()
        if not taken(name):
            return name
        draw += 1
