"""The families of models by name. A task's models are listed in this order."""

from raysweep.families import (
    classifier,
    columns,
    encoder,
    function,
    module,
    pooled,
    prompted,
    regression,
    series,
    series_function,
    served,
    writers,
)
from raysweep.families.base import Family

FAMILIES: dict[str, Family] = {
    "regression": regression.BagOfWords(),
    "pooled": pooled.Pooled(),
    "encoder": encoder.Encoder(),
    "module": module.Module(),
    "classifier": classifier.Classifier(),
    "prompted": prompted.Prompted(),
    "served": served.Served(),
    "function": function.Function(),
    "summary": series.Summary(),
    "series_network": series.SeriesNetwork(),
    "series_module": module.SeriesModule(),
    "series_function": series_function.SeriesFunction(),
    "columns": columns.ColumnsFunction(),
    "writer": writers.InProcess(),
    "served_writer": writers.BehindAServer(),
}
