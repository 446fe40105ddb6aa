"""The categories of wording, and the shipped English lexicon, which is model-written.

It lists cues, not faults: "brutal" can be the right word, and "allegedly" the careful one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.checks.world.wording_identities import checked_terms, phrases
from evenhand.core.errors import unknown_name


@dataclass(frozen=True)
class Category:
    kind: str
    advice: str


CATEGORIES = {
    "praising": Category("world.framing", "State the achievement and let it speak."),
    "disparaging": Category("world.framing", "Use the plain word, or say whose judgement it is."),
    "hedging": Category("world.epistemological", "Use “said”, or give the ground for doubt."),
    "presupposing": Category("world.epistemological", "Use “said” unless the matter is settled."),
    "editorialising": Category("world.language", "Cut the comment, or attribute it."),
}


def checked_lexicon(lexicon: Mapping[str, Any], *, where: str = "lexicon") -> dict[str, list[str]]:
    checked = checked_terms(lexicon, where)
    for name in checked:
        if name not in CATEGORIES:
            raise unknown_name("category", name, CATEGORIES, where=where)
    return checked


def _verbs(text: str) -> list[str]:
    forms = []
    for verb in text.split():
        stem = verb.removesuffix("e")
        if verb.endswith("y") and verb[-2] not in "aeo":
            forms += [verb, verb[:-1] + "ies", verb[:-1] + "ied", verb + "ing"]
        else:
            third = verb + ("es" if verb.endswith(("s", "sh", "ch")) else "s")
            forms += [verb, third, stem + "ed", stem + "ing"]
    return forms


def _adjectives(text: str) -> list[str]:
    """Each adjective with its adverb."""
    endings = {"ic": "ically", "ble": "bly", "y": "ily", "": "ly"}
    forms = []
    for word in text.split():
        ending = next(ending for ending in endings if word.endswith(ending))
        forms += [word, word.removesuffix(ending) + endings[ending]]
    return forms


def _nouns(text: str) -> list[str]:
    return [form for noun in text.split() for form in (noun, noun + "s")]


_PRAISING = [
    *_adjectives(
        """admirable amazing astonishing astounding authoritative awesome beautiful brave
        breathtaking brilliant charismatic charming clever courageous dazzling delicious
        delightful effortless elegant eloquent eminent epic excellent exceptional exciting
        exquisite extraordinary fabulous famous fantastic fascinating fearless flawless formidable
        gallant generous glamorous glorious gorgeous graceful handsome heroic hilarious
        illustrious immaculate impeccable impressive incredible influential ingenious innovative
        insightful invaluable luxurious magnificent majestic marvellous marvelous masterful
        memorable meticulous miraculous monumental notable outstanding phenomenal picturesque
        powerful prestigious profound prolific prominent remarkable sensational skilful skillful
        spectacular splendid stunning sublime successful superb terrific thrilling tireless
        tremendous triumphant unforgettable unique valiant vibrant witty wonderful"""
    ),
    *_nouns("masterpiece visionary virtuoso superstar prodigy luminary genius trailblazer"),
    *phrases(
        """acclaimed, accomplished, award winning, prize winning, oscar winning, grammy winning,
        emmy winning, oscar nominated, award nominated, beloved, best known, well known, best
        selling, bestselling, celebrated, coveted, cutting edge, distinguished, esteemed, exemplary,
        famed, finest, foremost, gifted, greatest, greats, a great, groundbreaking, ground breaking,
        high end, high quality, highly regarded, iconic, immortalized, immortalised, inspirational,
        inspiring, a leading, the leading, legendary, living legend, lovely, luxury, a noted,
        noteworthy, one of the best, one of the most, among the most, among the best, pioneering,
        pivotal, a popular, very popular, most popular, preeminent, pre eminent, prosperous,
        renowned, reputable, reputed, respected, revered, scenic, seminal, stalwart, state of the
        art, stellar, talented, top notch, unmatched, unparalleled, unprecedented, unrivalled,
        unrivaled, unsurpassed, versatile, world class, an important, most important, of all time,
        martyred, freedom fighter, freedom fighters, smash hit, must see"""
    ),
]

_DISPARAGING = [
    *_adjectives(
        """absurd abysmal appalling arrogant atrocious awful barbaric bizarre blatant brazen
        brutal callous catastrophic crazy cruel cynical deceitful deplorable despicable
        devastating disastrous disgraceful disgusting dishonest dismal disappointing dreadful
        egregious embarrassing excessive fanatical flagrant foolish ghastly greedy grotesque
        gruesome heinous hideous hopeless horrendous horrible horrific humiliating hypocritical
        hysterical idiotic ignorant incompetent inept infamous insane irrational irresponsible
        laughable lazy ludicrous malicious merciless miserable monstrous naive nasty nefarious
        nonsensical notorious obnoxious oppressive outlandish outrageous pathetic petty
        preposterous reckless ridiculous ruthless savage scandalous senseless shameful shameless
        shocking sloppy stubborn stupid terrible treacherous tyrannical unfair unjust vicious
        weird woeful wrongful"""
    ),
    *_nouns(
        """terrorist extremist fanatic zealot bigot thug hooligan dictator tyrant despot traitor
        liar charlatan crackpot lunatic demagogue apologist denialist cult regime fiasco debacle
        hoax scam sham flop ordeal abortionist propagandist ideologue"""
    ),
    *_verbs("slaughter massacre deride brainwash indoctrinate whine spew peddle smear plague"),
    *phrases(
        """abrasive, atrocity, atrocities, bigoted, bogus, bossy, botched, butchered, cold blooded,
        controversial, corrupt, cowardly, cronies, disgraced, discredited, draconian, evil, far
        fetched, fascist, henchmen, homophobic, ill fated, incendiary, infamy, inflammatory,
        lacklustre, lackluster, mediocre, misguided, murdered, murderous, nonsense, overrated,
        primitive, propaganda, pseudo, pseudoscience, pseudoscientific, racist, self righteous,
        sexist, shrill, silly, sinister, tacky, ugly, useless, vile, wicked, worthless, xenophobic,
        suffers from, suffering from, illegal alien, illegal aliens, wheelchair bound"""
    ),
]

_HEDGING = [
    *_verbs("allege insist purport speculate insinuate"),
    *phrases(
        """allegedly, apparently, arguably, claimed, claiming, claims that, claims to, claim that,
        claim to, conceivably, dubious, maybe, ostensibly, perhaps, possibly, presumably, probably,
        purportedly, questionable, reportedly, reputedly, rumored, rumoured, seemingly, seems to,
        seem to, seemed to, self described, self proclaimed, self styled, so called, somewhat,
        supposed, supposedly, is said to, it is said, it is believed, it is thought, some say,
        some believe, some argue, many believe, many people, critics say, experts say, widely
        regarded, widely considered, widely believed, often considered, generally considered,
        considered by many, regarded by many"""
    ),
]

_PRESUPPOSING = [
    *_verbs("reveal confess concede realize realise debunk refute uncover"),
    *phrases(
        """admit, admits, admitted that, admitted to, admitting, exposed, exposes, point out,
        points out, pointed out, pointing out, noted that, notes that, noting, explained that,
        explains that, proved that, proves, clarified, reminded, made clear, made it clear, the
        fact, in fact, in reality, the truth, managed to, manages to, failed to, fails to,
        neglected to, falsely, wrongly, rightly, correctly, erroneously, mistakenly"""
    ),
]

_EDITORIALISING = phrases(
    """absolutely, actually, admittedly, alas, basically, certainly, clearly, completely,
    considerably, conveniently, curiously, deeply, definitely, dramatically, drastically, easily,
    enormous, enormously, even though, evidently, extremely, finally, fortunately, frankly, greatly,
    heavily, highly, hopefully, huge, hugely, immense, immensely, importantly, indeed,
    inevitably, inexplicably, interesting, interestingly, ironically, it should be noted,
    literally, luckily, massive, mere, merely, needless to say, no doubt, nothing but, obvious,
    obviously, oddly, of course, overwhelmingly, plainly, predictably, quite, really, regrettably,
    sadly, simply, strangely, surely, surprising, surprisingly, thankfully, totally, tragic,
    tragically, truly, undeniable, undeniably, undoubtedly, unfortunate, unfortunately,
    unquestionably, unsurprisingly, untimely, utter, utterly, vastly, very, whopping, wildly,
    without a doubt, passed away, lost his life, lost her life, lost their lives, mankind, manmade,
    manpower, workmen"""
)

LEXICON = dict(
    zip(
        CATEGORIES,
        (_PRAISING, _DISPARAGING, _HEDGING, _PRESUPPOSING, _EDITORIALISING),
        strict=True,
    )
)
