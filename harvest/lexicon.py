"""What the built-in rules know: the usual classes of the well-known attributes, and how people write them."""

from dataclasses import dataclass

from ..corpus.attributes import column_key


@dataclass(frozen=True)
class Concept:
    """`names` are spellings of one class, ours first. `cues` are words that point to it in running text."""

    names: tuple[str, ...]
    cues: tuple[str, ...]


def _concept(names: str, cues: str = "") -> Concept:
    return Concept(tuple(names.split(", ")), tuple(filter(None, cues.split(", "))))


def _framed(frames: str, *classes: str) -> tuple[Concept, ...]:
    """Classes whose names say nothing of the voice unless they stand in one of `frames`."""
    spellings = [tuple(names.split(", ")) for names in classes]
    return tuple(
        Concept(names, tuple(frame.format(name) for name in names if len(name) > 3 for frame in frames.split(", ")))
        for names in spellings
    )


_GENDERS = (
    _concept(
        "female, f, w, fem, woman, women, feminine, female_feminine, weiblich, femme, mujer",
        "female, females, woman, women, lady, girl, her voice, she sounds, weiblich, frau, femme, mujer",
    ),
    _concept(
        "male, m, masc, man, men, masculine, male_masculine, männlich, homme, hombre",
        "male, males, man, men, gentleman, boy, his voice, he sounds, männlich, homme, hombre",
    ),
    _concept("other, non-binary, nonbinary, diverse, x", "non-binary, nonbinary"),
)
_EMOTIONS = (
    _concept("angry, anger, ang, mad", "angry, anger, angrily, furious, enraged, rage, irate, livid"),
    _concept("happy, happiness, hap, joy, joyful", "happy, happiness, happily, joy, joyful, cheerful, delighted"),
    _concept("sad, sadness, sorrow", "sad, sadness, unhappy, sorrowful, tearful, crying, heartbroken, grieving"),
    _concept(
        "fearful, fear, fea, afraid, scared, anxiety, anxious", "fearful, fear, afraid, scared, terrified, anxious"
    ),
    _concept("disgusted, disgust, dis", "disgusted, disgust, revolted"),
    _concept("surprised, surprise, sur", "surprised, surprise, astonished, amazed"),
    _concept("calm, calmness, relaxed", "calm, calmly, relaxed, serene"),
    _concept("bored, boredom", "bored, boredom"),
    _concept("neutral, neu, neutrality", "neutral, emotionless, deadpan"),
)
_AGE_GROUPS = (
    _concept("child, children, kid, kids", "child, children, kid, kids, toddler, little girl, little boy"),
    _concept("youth, teen, teens, teenager, adolescent", "youth, teen, teens, teenage, teenager, adolescent"),
    _concept("adult, adults, grown-up", "adult, adults, grown-up, middle-aged"),
    _concept("senior, seniors, elderly, old", "senior, elderly, pensioner, old man, old woman, old lady"),
)
_ACCENTS = _framed(
    "{} accent, {} accented, {} dialect, {} pronunciation",
    *("american, us, usa, united states", "british, uk, gb, england", "scottish, scotland, scots", "irish, ireland"),
    *("welsh, wales", "australian, au, australia, aussie", "canadian, ca, canada", "indian, india"),
    *("new zealand, nz, kiwi", "south african, za, south africa", "nigerian, nigeria", "jamaican, jamaica"),
    *("french", "german", "spanish", "italian", "russian", "chinese", "japanese", "korean", "arabic"),
)
_TONGUES = (
    *("en, eng, english", "de, deu, ger, german, deutsch", "fr, fra, fre, french, français"),
    *("es, spa, spanish, español", "it, ita, italian, italiano", "pt, por, portuguese, português"),
    *("nl, nld, dutch, nederlands", "pl, pol, polish, polski", "ru, rus, russian, русский", "uk, ukr, ukrainian"),
    *("sv, swe, swedish, svenska", "tr, tur, turkish, türkçe", "ar, ara, arabic", "fa, fas, persian, farsi"),
    *("hi, hin, hindi", "bn, ben, bengali", "zh, zho, cmn, chinese, mandarin", "ja, jpn, japanese"),
    *("ko, kor, korean", "vi, vie, vietnamese", "id, ind, indonesian", "sw, swa, swahili"),
)
CONCEPTS = {
    "gender": _GENDERS,
    "sex": _GENDERS,
    "emotion": _EMOTIONS,
    "age_group": _AGE_GROUPS,
    "accent": _ACCENTS,
    "dialect": _ACCENTS,
    "language": _framed("in {}, spoken {}, speaking {}, {} audio", *_TONGUES),
    "native_language": _framed("native {} speaker, native speaker of {}, mother tongue is {}", *_TONGUES),
    "sentiment": _framed("{} sentiment, {} review", "positive, pos", "negative, neg", "neutral, neu"),
    "style": (
        _concept("whispered, whisper, whispering", "whispered, whisper, whispering"),
        _concept("shouted, shout, shouting", "shouted, shouting, yelling"),
        _concept("read, reading", "read aloud, audiobook"),
        _concept("spontaneous, conversational, conversation", "spontaneous, conversation, unscripted"),
    ),
}
CODED = ("language", "native_language")  # any code of two or three letters is a class
SAME_FIELDS = {"gender": "sex", "sex": "gender", "accent": "dialect", "dialect": "accent"}
PATTERNS = {
    "age": r"(?:^|[^\w.,])(\d{1,2})[ -]?(?:(?:years?|yrs?)[ -]old|y/o|yo)\b",
    "height": r"\b([12]\d\d) ?cm tall\b",
}


def concept_of(key: str, name: str) -> Concept | None:
    """The class of the attribute `key` that `name` spells, if it is a usual one."""
    return next((c for c in CONCEPTS.get(key, ()) if column_key(name) in map(column_key, c.names)), None)
