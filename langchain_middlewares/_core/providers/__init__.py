"""All that we know of providers. No provider's package is imported to recognise it."""
