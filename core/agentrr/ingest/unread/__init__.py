"""What a source holds and its steps do not show. It is found here, so that no reader need say."""
