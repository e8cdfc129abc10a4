"""The pipeline that every call goes through. Start reading at `pipeline.py`."""
