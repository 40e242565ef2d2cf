"""Chooses a size's price: the file's, else the cloud's or its cache's, else the table's."""

from nodemanager.config.findings import Findings
from nodemanager.config.values import SizeSection
from nodemanager.model.machines import Facts
from nodemanager.model.prices import Quote, Quotes


def quote_for(section: SizeSection, type_name: str, facts: Facts, quotes: Quotes) -> Quote | None:
    if section.price is not None:
        return Quote(section.price)
    if section.preemptible and type_name in quotes.spot:
        return quotes.spot[type_name]
    if type_name in quotes.on_demand:
        return quotes.on_demand[type_name]
    return Quote(facts.prices[type_name], facts.price_source) if type_name in facts.prices else None


def price_of(section: SizeSection, type_name: str, facts: Facts, quotes: Quotes, findings: Findings) -> float:
    quote = quote_for(section, type_name, facts, quotes)
    if quote is None:
        unknown = f"the price of {type_name} in {findings.config.settings.cloud.region} is not known"
        advice = "give it a section with `price =` and its dollars an hour"
        advice += "" if facts.online else ", or run `check --cloud`"
        findings.refuse(section.line_of("price"), "; ".join((unknown, *quotes.problems)), advice)
        return 0.0  # only so that the size's other mistakes are found too
    if quote.fallback:
        findings.warn(f"the file gives no price for these, so they come from {quote.fallback}", type_name)
    if section.preemptible and section.price is None and type_name not in quotes.spot:
        findings.warn("no spot price is known for these, so they are priced as on demand", type_name)
    return quote.price
