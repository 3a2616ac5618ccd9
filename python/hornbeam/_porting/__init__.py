"""What `hornbeam.xgboost` and `hornbeam.lightgbm` share."""
