"""The paper's tables and figures: what to train, the flow that trains it, and how it is shown."""
