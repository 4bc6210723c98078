"""Maps and reducers as the engine sees them, and how their calls are made."""
