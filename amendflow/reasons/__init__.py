"""Why a model gave the prediction that it gave."""
