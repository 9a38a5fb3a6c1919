"""What all Hugging Face models share, and a pretrained transformer as an encoder."""
