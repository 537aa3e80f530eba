"""Reading the server's metrics."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(text):
    """Each sample's value, by its name without the prefix and its labels' values in the order of their names."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(s.name.removeprefix("amendflow_"), *(s.labels[key] for key in sorted(s.labels))): s.value for s in samples}
