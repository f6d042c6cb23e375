.PHONY: base-image
base-image:
	@images/base/make.sh
