"""The forwhom command."""
