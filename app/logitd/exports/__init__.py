"""Reports and exports of a version, and importing an export."""
