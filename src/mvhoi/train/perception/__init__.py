"""`mvhoi train perception`: hands and held objects, learnt from generated stills."""
