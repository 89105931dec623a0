"""Finds text that a browser cuts off or covers, by measuring where it sets each line."""

_SPOILT = """() => {
    document.querySelectorAll("details").forEach(details => details.open = true);
    const box = node => node.getBoundingClientRect(), lines = [], spoilt = [];
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange();
        range.selectNode(node);
        if (node.data.trim())
            for (const at of range.getClientRects()) lines.push({node, at, text: node.data.trim()});
    }
    // A line's box is taller than its letters, and a space may hang over the edge.
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
    const leaves = (a, frame) => a.left < frame.left - 0.5 || a.right > frame.right + 0.5
        || a.top < frame.top - 0.5 || a.bottom > frame.bottom + 0.5;
    lines.forEach(({node, at, text}, k) => {
        const parent = node.parentElement, plot = parent.closest("svg");
        const frames = [plot, parent.closest("td, th, .cards div"), parent.closest("section")];
        if (at.left < 0 || at.right > innerWidth || frames.some(f => f && leaves(at, box(f))))
            spoilt.push(`cut off: ${text}`);
        // matplotlib draws the background of each plotted area first.
        const areas = plot ? [...plot.querySelectorAll("[id^=axes_] > :first-child")] : [];
        if (areas.some(area => meet(at, box(area)))) spoilt.push(`on the plot: ${text}`);
        for (const other of lines.slice(k + 1))
            if (meet(at, other.at)) spoilt.push(`covered: ${text} by ${other.text}`);
    });
    return spoilt;
}"""


def spoilt_text(page):
    """What leaves its plot, cell or section, or lies on other text or on a plotted area."""
    return page.evaluate(_SPOILT)
