"""What the admin and the members' site are both made of: parts of pages, forms, and the login."""
