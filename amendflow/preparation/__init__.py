"""What teachers and students train on: a graph that is split and encoded."""
