"""The bundled models, a folder for each procedure."""
