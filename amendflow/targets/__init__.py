"""All that differs between predicting classes, numbers and label sets."""
