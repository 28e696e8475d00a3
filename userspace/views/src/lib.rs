//! Renders reports as text, JSON, flame graphs, HTML and metrics.
