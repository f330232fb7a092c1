"""Made-up secrets, built at run time so that no scanner mistakes this repository for a leak."""

import random
import string

_chance = random.Random(7)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_chance.choices(alphabet, k=length - 2)) + _chance.choice(string.digits) + alphabet[0]


def token():
    return "gh" + "p_" + noise(36)
