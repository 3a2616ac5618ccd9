"""Import from XGBoost and LightGBM, and export to ONNX and SQL."""
