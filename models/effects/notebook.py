"""A model as a notebook shows it."""

import base64
from html import escape

from lassoflow.core.errors import printable
from lassoflow.models.effects.frames import terms_frame
from lassoflow.models.effects.plots import PANELS_A_ROW, main_columns, plot_effects
from lassoflow.models.effects.style import as_svg, styled
from lassoflow.models.model import Model

_SHOWN_COLUMNS, _SHOWN_TERMS = 2 * PANELS_A_ROW, 5


def as_html(model: Model) -> str:
    """What the model is, the plots of its main columns, and its main rules and crosses."""
    account = model.account
    html = [f"<p>{escape(printable(text))}</p>" for text in (repr(model)[1:-1], *account.notes)]
    if columns := [column.name for column in main_columns(model)[:_SHOWN_COLUMNS]]:
        with styled():
            picture = base64.b64encode(as_svg(plot_effects(model, columns)).encode()).decode()
        html.append(f'<img alt="The columns\' effects" src="data:image/svg+xml;base64,{picture}">')
    if joint := [term.name for term in account.joint[:_SHOWN_TERMS]]:
        # A term's first row is that of its largest weight.
        table = terms_frame(model).drop_duplicates("term").set_index("term").loc[joint]
        table = table.drop(columns=["kind", "column"]).reset_index(names="main rules and crosses")
        html.append(table.to_html(index=False, border=0, na_rep="", float_format="{:.3g}".format))
    return f"<div>{''.join(html)}</div>"
