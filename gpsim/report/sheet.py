"""A search as a contact sheet."""

from gpsim.listings import search_verdict
from gpsim.report import page
from gpsim.retrieval import Search

MOST_CARDS = 2000


def sheet(search: Search, thumbnails: bool, workers: int | None) -> str:
    rankings = search.rankings[: max(1, MOST_CARDS // (search.k + 1))]
    wanted = [str(search.queries.paths[ranking.query]) for ranking in rankings if search.queries.paths]
    if paths := search.items.paths:
        wanted += [str(paths[row]) for ranking in rankings for row in ranking.rows[: search.k]]
    pictures = page.thumbnails(wanted[:MOST_CARDS] * thumbnails, workers)
    return page.render(
        "sheet.html",
        search=search,
        rankings=rankings,
        verdict=search_verdict(search.metrics),
        picture=lambda items, row: items.paths and pictures.get(str(items.paths[row])),
        lost=sum(picture is None for picture in pictures.values()),
    )
