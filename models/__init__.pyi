from .explanations import explain as explain
from .export.formats import export_model as export_model
from .load import load_model as load_model
from .model import Model as Model
from .selector import SavedSelector as SavedSelector
from .table_estimators import TableClassifier as TableClassifier
from .table_estimators import TableRegressor as TableRegressor
from .table_estimators import TableSelector as TableSelector
