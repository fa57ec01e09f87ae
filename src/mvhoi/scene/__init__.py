"""From a video to a Track: segmentation, tracking, pose, hands, occlusion, clean plate and lighting."""
