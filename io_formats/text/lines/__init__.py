"""What all text formats share: encodings, byte ranges, samples, surveys and bad lines."""
