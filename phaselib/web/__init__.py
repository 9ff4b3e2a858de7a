"""The dashboard's server side. It loads no model."""
